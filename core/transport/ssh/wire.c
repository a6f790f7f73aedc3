/* A session's bytes, to and from a socket or a tunnel. */
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "transport/ssh/channel.h"

enum {
  READ_SIZE = 64 << 10,
  READS_PER_TURN = 4,   /* So that a host which floods leaves the others their turns. */
  UNREAD_MAX = 4 << 20, /* Only a session that is not logged in leaves anything unread. */
};

struct mh_ssh_socket {
  uv_poll_t uv;
  mh_ssh *ssh;
  int fd, events;
};

void mh_wire_end(mh_ssh *ssh, const char *why) {
  if (!*ssh->wire.ended) snprintf(ssh->wire.ended, sizeof ssh->wire.ended, "%s", why);
}

void mh_wire_receive(mh_ssh *ssh, const char *bytes, size_t size) {
  ssh->silent_intervals = 0;
  if (ssh->wire.in.size > UNREAD_MAX || !mh_buffer_append(&ssh->wire.in, bytes, size))
    mh_ssh_fail(ssh, "the host sent more than was asked for");
}

static void read_socket(mh_ssh *ssh) {
  int fd = ssh->wire.socket->fd;
  char bytes[READ_SIZE];
  ssize_t count = READ_SIZE;
  for (int i = 0; i < READS_PER_TURN && count == READ_SIZE; i++) {
    count = recv(fd, bytes, sizeof bytes, 0);
    if (count > 0) mh_wire_receive(ssh, bytes, (size_t)count);
  }
  if (count == 0) mh_wire_end(ssh, "the host closed the connection");
  if (count < 0 && errno != EAGAIN && errno != EINTR) mh_wire_end(ssh, uv_strerror(-errno));
#ifdef TCP_QUICKACK
  /* Until it runs a program, sshd holds a small packet back while its last is unacknowledged. */
  if (!ssh->has_run) setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
#endif
}

static void on_ready(uv_poll_t *poll, int status, int events) {
  struct mh_ssh_socket *socket = (struct mh_ssh_socket *)poll;
  mh_ssh *ssh = socket->ssh;
  if (status < 0 || ssh->loan.out) {
    uv_poll_stop(poll); /* The next flush starts it again. */
    socket->events = 0;
  }
  if (ssh->loan.out) return;
  if (status < 0 || events & UV_READABLE) read_socket(ssh); /* It tells the cause of an error. */
  if (status == 0 || ssh->wire.in.size > 0) ssh->wire.connected = true;
  mh_ssh_pump(ssh, NULL);
}

void mh_wire_catch_up(mh_ssh *ssh) {
  if (ssh->wire.tunnel) mh_wire_catch_up(ssh->wire.tunnel->ssh);
  mh_ssh_recall(ssh);
  /* The end of the connection may lie behind its last bytes. */
  for (size_t had = SIZE_MAX, i = 0; ssh->wire.socket && had != ssh->wire.in.size && i < 2; i++) {
    had = ssh->wire.in.size;
    read_socket(ssh);
  }
  mh_ssh_pump(ssh, NULL);
}

void mh_wire_send(mh_ssh *ssh) {
  mh_wire *wire = &ssh->wire;
  if (!wire->socket || !wire->connected || wire->out.size == 0) return;
  ssize_t count = send(wire->socket->fd, mh_buffer_bytes(&wire->out), wire->out.size, MSG_NOSIGNAL);
  if (count > 0) mh_buffer_consume(&wire->out, (size_t)count);
  /* The read meets the same error, after what the host still had to say. */
  if (count < 0 && errno != EAGAIN && errno != EINTR) mh_buffer_free(&wire->out);
}

static void poll_socket(mh_wire *wire) {
  struct mh_ssh_socket *socket = wire->socket;
  int events = UV_READABLE | (wire->out.size > 0 || !wire->connected ? UV_WRITABLE : 0);
  if (*wire->ended) events = 0;
  if (events != socket->events) uv_poll_start(&socket->uv, events, on_ready);
  socket->events = events;
}

void mh_wire_flush(mh_ssh *ssh) {
  mh_wire *wire = &ssh->wire;
  mh_wire_send(ssh);
  if (wire->socket) poll_socket(wire);
  if (wire->tunnel && wire->out.size > 0) mh_ssh_channel_resume(wire->tunnel);
}

int mh_wire_adopt(mh_ssh *ssh, uv_loop_t *loop, int fd) {
  struct mh_ssh_socket *socket = calloc(1, sizeof *socket);
  int rc = socket ? uv_poll_init(loop, &socket->uv, fd) : UV_ENOMEM;
  if (rc < 0) {
    free(socket);
    close(fd);
    return rc;
  }
  uv_unref((uv_handle_t *)&socket->uv); /* Whoever waits for us keeps the loop running. */
  socket->ssh = ssh;
  socket->fd = fd;
  ssh->wire.socket = socket;
  poll_socket(&ssh->wire);
  return 0;
}

int mh_wire_dial(mh_ssh *ssh, uv_loop_t *loop, const char *address, const char *port) {
  struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  struct addrinfo *peer;
  if (getaddrinfo(address, port, &hints, &peer)) return UV_EINVAL;
  int fd = socket(peer->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  bool begun = fd >= 0 && (!connect(fd, peer->ai_addr, peer->ai_addrlen) || errno == EINPROGRESS);
  int rc = begun ? 0 : -errno;
  freeaddrinfo(peer);
  if (!begun) {
    if (fd >= 0) close(fd);
    return rc;
  }
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  return mh_wire_adopt(ssh, loop, fd);
}

void mh_wire_close(mh_ssh *ssh) {
  mh_wire *wire = &ssh->wire;
  mh_wire_flush(ssh);
  if (wire->socket) {
    mh_handle_free(wire->socket);
    close(wire->socket->fd);
    wire->socket = NULL;
  }
  mh_ssh_channel *tunnel = wire->tunnel;
  wire->tunnel = NULL;
  if (tunnel) mh_ssh_channel_abandon(tunnel);
  mh_buffer_free(&wire->in);
  mh_buffer_free(&wire->out);
}
