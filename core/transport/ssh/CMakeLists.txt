include(${PROJECT_SOURCE_DIR}/cmake/libssh2.cmake)

moonherd_module(ssh module.c session.c loan.c timers.c memory.c wire.c login.c channel.c channels.c
                input.c exit_status.c key.c bcrypt.c jobs.c hashed_hosts.c)
target_link_libraries(ssh PRIVATE libssh2 OpenSSL::Crypto)
