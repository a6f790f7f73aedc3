#include "transport/ssh/wire.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/waker.h"

enum {
  READ_SIZE = 64 << 10,
  READS_PER_TURN = 4,   /* So that a host which floods leaves the others their turns. */
  UNREAD_MAX = 4 << 20, /* Only a session that is not logged in leaves anything unread. */
};

struct mh_wire_socket {
  uv_poll_t uv;
  mh_wire *wire;
  int fd, events;
};

void mh_wire_end(mh_wire *wire, const char *why) {
  if (!*wire->ended) snprintf(wire->ended, sizeof wire->ended, "%s", why);
}

bool mh_wire_receive(mh_wire *wire, const char *bytes, size_t size) {
  wire->silent_intervals = 0;
  return wire->in.size <= UNREAD_MAX && mh_buffer_append(&wire->in, bytes, size);
}

static bool read_socket(mh_wire *wire) {
  int fd = wire->socket->fd;
  char bytes[READ_SIZE];
  ssize_t count = READ_SIZE;
  for (int i = 0; i < READS_PER_TURN && count == READ_SIZE; i++) {
    count = recv(fd, bytes, sizeof bytes, 0);
    if (count > 0 && !mh_wire_receive(wire, bytes, (size_t)count)) return false;
  }
  if (count == 0) mh_wire_end(wire, "the host closed the connection");
  if (count < 0 && errno != EAGAIN && errno != EINTR) mh_wire_end(wire, uv_strerror(-errno));
#ifdef TCP_QUICKACK
  /* Until it runs a program, sshd holds a small packet back while its last is unacknowledged. */
  if (!wire->may_delay_acks) setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
#endif
  return true;
}

void mh_wire_pause(mh_wire *wire) {
  uv_poll_stop(&wire->socket->uv);
  wire->socket->events = 0;
}

bool mh_wire_serve(mh_wire *wire, int status, int events) {
  if (status < 0) mh_wire_pause(wire);
  bool readable = status < 0 || events & UV_READABLE; /* A read tells the cause of an error. */
  bool had_room = !readable || read_socket(wire);
  if (status == 0 || wire->in.size > 0) wire->connected = true;
  return had_room;
}

bool mh_wire_catch_up(mh_wire *wire) {
  /* The end of the connection may lie behind its last bytes. */
  for (size_t had = SIZE_MAX, i = 0; wire->socket && had != wire->in.size && i < 2; i++) {
    had = wire->in.size;
    if (!read_socket(wire)) return false;
  }
  return true;
}

static void on_ready(uv_poll_t *poll, int status, int events) {
  mh_wire *wire = ((struct mh_wire_socket *)poll)->wire;
  wire->on_ready(wire, status, events);
}

void mh_wire_send(mh_wire *wire) {
  if (!wire->socket || !wire->connected || wire->out.size == 0) return;
  ssize_t count = send(wire->socket->fd, mh_buffer_bytes(&wire->out), wire->out.size, MSG_NOSIGNAL);
  if (count > 0) mh_buffer_consume(&wire->out, (size_t)count);
  /* The read meets the same error, after what the host still had to say. */
  if (count < 0 && errno != EAGAIN && errno != EINTR) mh_buffer_free(&wire->out);
}

static void poll_socket(mh_wire *wire) {
  struct mh_wire_socket *socket = wire->socket;
  int events = UV_READABLE | (wire->out.size > 0 || !wire->connected ? UV_WRITABLE : 0);
  if (*wire->ended) events = 0;
  if (events != socket->events) uv_poll_start(&socket->uv, events, on_ready);
  socket->events = events;
}

void mh_wire_flush(mh_wire *wire) {
  mh_wire_send(wire);
  if (wire->socket) poll_socket(wire);
  if (wire->tunnel && wire->out.size > 0) wire->tunnel_ops->resume(wire->tunnel);
}

int mh_wire_adopt(mh_wire *wire, uv_loop_t *loop, int fd) {
  struct mh_wire_socket *socket = calloc(1, sizeof *socket);
  int rc = socket ? uv_poll_init(loop, &socket->uv, fd) : UV_ENOMEM;
  if (rc < 0) {
    free(socket);
    close(fd);
    return rc;
  }
  uv_unref((uv_handle_t *)&socket->uv); /* Whoever waits for us keeps the loop running. */
  socket->wire = wire;
  socket->fd = fd;
  wire->socket = socket;
  poll_socket(wire);
  return 0;
}

int mh_wire_dial(mh_wire *wire, uv_loop_t *loop, const char *address, const char *port) {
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
  return mh_wire_adopt(wire, loop, fd);
}

void mh_wire_close(mh_wire *wire) {
  mh_wire_flush(wire);
  if (wire->socket) {
    mh_handle_free(wire->socket);
    close(wire->socket->fd);
    wire->socket = NULL;
  }
  void *tunnel = wire->tunnel;
  wire->tunnel = NULL;
  if (tunnel) wire->tunnel_ops->abandon(tunnel);
  mh_buffer_free(&wire->in);
  mh_buffer_free(&wire->out);
}
