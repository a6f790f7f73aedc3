/* A session's life: libssh2's callbacks, the pump, and its end. */
#include "transport/ssh/session/session.h"

#include <errno.h>
#include <limits.h>
#include <openssl/evp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  UNSENT_MAX = 16 << 20, /* libssh2 answers requests whether or not the host reads. */
  MSG_NEWKEYS = 21,
  MESSAGE_OFFSET = 5, /* In a packet that is not encrypted. */
};

static LIBSSH2_SEND_FUNC(on_send) {
  (void)socket, (void)flags;
  mh_ssh *ssh = *abstract;
  if (ssh->disconnected) return (ssize_t)length;
  /* libssh2 says nothing after its NEWKEYS until the exchange is complete and verified. */
  if (ssh->phase == MH_SSH_KEYS_SENT) ssh->phase = MH_SSH_ENCRYPTED;
  const char *bytes = buffer;
  if (ssh->phase == MH_SSH_PLAIN && length > MESSAGE_OFFSET && bytes[MESSAGE_OFFSET] == MSG_NEWKEYS)
    ssh->phase = MH_SSH_KEYS_SENT;
  bool kept = ssh->wire.out.size < UNSENT_MAX && mh_buffer_append(&ssh->wire.out, bytes, length);
  return kept ? (ssize_t)length : -ENOBUFS;
}

static LIBSSH2_RECV_FUNC(on_receive) {
  (void)socket, (void)flags;
  mh_ssh *ssh = *abstract;
  mh_buffer *in = &ssh->wire.in;
  if (ssh->disconnected) return -ECONNRESET;
  if (in->size == 0) return -EAGAIN;
  size_t size = length < in->size ? length : in->size;
  memcpy(buffer, mh_buffer_bytes(in), size);
  mh_buffer_consume(in, size);
  return (ssize_t)size;
}

static LIBSSH2_DISCONNECT_FUNC(on_disconnect) {
  (void)session, (void)reason, (void)language, (void)language_len;
  char why[MH_SSH_TEXT_MAX];
  snprintf(why, sizeof why, "the host disconnected: %.*s", message_len, message ? message : "");
  for (char *c = why; *c; c++)
    if (*c < ' ' || *c > '~') *c = '?';
  mh_ssh_fail(*abstract, why);
}

/* libssh2 would drop the packet and go on with the next, if a caller overlooked its error. */
static LIBSSH2_MACERROR_FUNC(on_bad_mac) {
  (void)session, (void)packet, (void)packet_len;
  mh_ssh *ssh = *abstract;
  mh_ssh_fail_with_code(ssh, LIBSSH2_ERROR_DECRYPT, "Invalid MAC");
  ssh->disconnected = true;
  return -1;
}

#ifdef LIBSSH2_CALLBACK_FATAL
/* By the time that a call returns, libssh2 may have replaced the cause, or lost it. */
static LIBSSH2_FATAL_FUNC(on_fatal) { mh_ssh_fail_with_code(*abstract, code, message); }
#endif

static void destroy(mh_ssh *ssh) {
  mh_buffer_free(&ssh->wire.in);
  if (ssh->phase >= MH_SSH_ENCRYPTED) {
    ssh->channel_ops->hang_up(ssh);
    libssh2_session_disconnect(ssh->lib, "Done");
  }
  ssh->disconnected = true;
  mh_wire_close(&ssh->wire);
  ssh->channel_ops->lose_all(ssh);
  libssh2_session_free(ssh->lib);
  ssh->lib = NULL;
  mh_ssh_release_all(ssh);
  mh_ssh_count_session(ssh->loan.lender, -1);
  mh_buffer_free(&ssh->signing.data);
  mh_buffer_free(&ssh->signing.signature);
  EVP_PKEY_free(ssh->signing.key);
  mh_buffer_free(&ssh->env);
  if (ssh->keepalive) mh_handle_free(ssh->keepalive);
  if (ssh->grace) mh_handle_free(ssh->grace);
  ssh->keepalive = ssh->grace = NULL;
  mh_wake(&ssh->waker);
}

static void step_until_idle(mh_ssh *ssh, mh_ssh_channel *only) {
  while (ssh->pump_again && !*ssh->failure) {
    ssh->pump_again = false;
    if (ssh->phase != MH_SSH_READY)
      mh_wake(&ssh->waker);
    else if (only)
      ssh->channel_ops->step_one(only);
    else
      ssh->channel_ops->step_all(ssh);
    only = NULL;
    size_t unsent = ssh->wire.out.size;
    mh_wire_flush(&ssh->wire);
    if (unsent >= MH_SSH_BACKLOG && ssh->wire.out.size < MH_SSH_BACKLOG) ssh->pump_again = true;
  }
  if (ssh->phase == MH_SSH_READY && *ssh->wire.ended) mh_ssh_fail(ssh, ssh->wire.ended);
  if (*ssh->failure) destroy(ssh);
}

void mh_ssh_pump(mh_ssh *ssh, mh_ssh_channel *only) {
  if (ssh->loan.out) return;
  ssh->pump_again = true;
  if (!ssh->lib || ssh->pumping) return;
  bool returned = ssh->loan.returned; /* Then any channel may have news. */
  ssh->loan.returned = false;
  ssh->pumping = true;
  ssh->has_bulk = false;
  step_until_idle(ssh, returned ? NULL : only);
  ssh->pumping = false;
  if (ssh->lib && ssh->has_bulk) {
    if (!mh_ssh_lend(ssh, ssh->channel_ops->send_bulk)) mh_ssh_pump(ssh, NULL);
  } else if (returned && ssh->wire.tunnel) {
    /* The jump host has passed it over meanwhile. */
    ssh->wire.tunnel_ops->resume(ssh->wire.tunnel);
  }
}

static void pump_all(mh_ssh *ssh) { mh_ssh_pump(ssh, NULL); }

static void on_socket_ready(mh_wire *wire, int status, int events) {
  mh_ssh *ssh = (mh_ssh *)((char *)wire - offsetof(mh_ssh, wire));
  if (ssh->loan.out) return mh_wire_pause(wire);
  mh_ssh_check_room(ssh, mh_wire_serve(wire, status, events));
  pump_all(ssh);
}

static mh_ssh_timer *new_timer(mh_ssh *ssh, uv_loop_t *loop) {
  mh_ssh_timer *timer = calloc(1, sizeof *timer);
  if (!timer) return NULL;
  uv_timer_init(loop, &timer->uv);
  uv_unref((uv_handle_t *)&timer->uv);
  timer->ssh = ssh;
  return timer;
}

bool mh_ssh_init(mh_ssh *ssh, uv_loop_t *loop, const mh_ssh_channel_ops *channel_ops) {
  ssh->channel_ops = channel_ops;
  ssh->wire.on_ready = on_socket_ready;
  ssh->loan.on_return = pump_all;
  LIBSSH2_SESSION *lib =
      libssh2_session_init_ex(mh_ssh_allocate, mh_ssh_release, mh_ssh_reallocate, ssh);
  if (!lib) return false;
  ssh->lib = lib;
  ssh->result = LIBSSH2_ERROR_EAGAIN;
  mh_ssh_count_session(ssh->loan.lender, 1);
  libssh2_session_set_blocking(lib, false);
  libssh2_session_set_read_timeout(lib, INT_MAX); /* The deadlines are ours. */
  libssh2_session_callback_set2(lib, LIBSSH2_CALLBACK_SEND, (libssh2_cb_generic *)on_send);
  libssh2_session_callback_set2(lib, LIBSSH2_CALLBACK_RECV, (libssh2_cb_generic *)on_receive);
  libssh2_session_callback_set2(lib, LIBSSH2_CALLBACK_DISCONNECT,
                                (libssh2_cb_generic *)on_disconnect);
  libssh2_session_callback_set2(lib, LIBSSH2_CALLBACK_MACERROR, (libssh2_cb_generic *)on_bad_mac);
#ifdef LIBSSH2_CALLBACK_FATAL
  libssh2_session_callback_set2(lib, LIBSSH2_CALLBACK_FATAL, (libssh2_cb_generic *)on_fatal);
#endif
  ssh->keepalive = new_timer(ssh, loop);
  ssh->grace = new_timer(ssh, loop);
  return ssh->keepalive && ssh->grace;
}
