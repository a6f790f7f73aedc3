/* What carries a session's bytes: a socket, or a tunnel through a jump host. It knows nothing of
 * SSH. */
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "support/buffer.h"

enum { MH_SSH_TEXT_MAX = 256 };

typedef struct mh_wire mh_wire;

typedef struct {
  void (*resume)(void *tunnel); /* There are bytes for it to take, or room for it to fill. */
  void (*abandon)(void *tunnel);
} mh_tunnel_ops;

struct mh_wire {
  mh_buffer in, out;
  struct mh_wire_socket *socket;
  /* The socket is ready. This must call mh_wire_serve or mh_wire_pause. */
  void (*on_ready)(mh_wire *wire, int status, int events);
  void *tunnel;
  const mh_tunnel_ops *tunnel_ops;
  bool connected;
  bool may_delay_acks;
  int silent_intervals;        /* Its owner counts them, and whatever comes resets the count. */
  char ended[MH_SSH_TEXT_MAX]; /* Why no more will come. `in` may still hold the last of it. */
};

/* These return 0 or a libuv error. The wire owns `fd` either way. */
int mh_wire_dial(mh_wire *wire, uv_loop_t *loop, const char *address, const char *port);
int mh_wire_adopt(mh_wire *wire, uv_loop_t *loop, int fd);

/* These fill `in`, and return false if it has no more room. */
bool mh_wire_receive(mh_wire *wire, const char *bytes, size_t size);
bool mh_wire_serve(mh_wire *wire, int status, int events);
bool mh_wire_catch_up(mh_wire *wire); /* With what has come to the socket, without the loop. */

void mh_wire_pause(mh_wire *wire); /* Until the next flush. */
void mh_wire_send(mh_wire *wire);  /* The part of a flush that a worker may do. */
void mh_wire_flush(mh_wire *wire);
void mh_wire_end(mh_wire *wire, const char *why);
void mh_wire_close(mh_wire *wire);
