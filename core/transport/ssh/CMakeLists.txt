include(${PROJECT_SOURCE_DIR}/cmake/libssh2.cmake)

# Each file calls only those before it.
moonherd_module(ssh wire.c
                failure.c memory.c loan.c session.c keepalive.c
                exit_status.c grace.c input.c channel.c channels.c
                bcrypt.c key.c jobs.c hashed_hosts.c login.c module.c)
target_link_libraries(ssh PRIVATE libssh2 OpenSSL::Crypto)
