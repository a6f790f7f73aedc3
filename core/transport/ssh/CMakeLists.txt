include(${PROJECT_SOURCE_DIR}/cmake/libssh2.cmake)

# Each file calls only those before it.
moonherd_module(
  ssh
  wire.c
  session/failure.c session/memory.c session/loan.c session/session.c session/keepalive.c
  channel/exit_status.c channel/grace.c channel/send.c channel/channel.c channel/channels.c
  keys/bcrypt.c keys/key.c keys/hashed_hosts.c
  jobs.c login.c module.c)
target_link_libraries(ssh PRIVATE libssh2 OpenSSL::Crypto)
