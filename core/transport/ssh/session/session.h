/* One SSH connection: libssh2 between two byte queues.
 *
 * libssh2 never sees a socket. What it sends is always taken whole, so no call has to be repeated
 * to finish a packet, and it reads what the wire has already brought. Lua drives the login step by
 * step; after that mh_ssh_pump drives the channels.
 *
 * A wire is below a session, and a session below its channels. Each calls upwards only through the
 * functions that it was given.
 *
 * A session may be lent to a worker thread for one step. The worker then owns all of it, except
 * the loop's handles and wakers, and each channel's `stream`, `tunneled` and `signal`. Code on the
 * loop that finds `loan.out` set has two choices: leave its work to the pump, which runs when the
 * loan ends, or call mh_ssh_recall. */
#pragma once

#include <lauxlib.h>
#include <libssh2.h>
#include <openssl/types.h>

#include "threads/pool.h"
#include "transport/ssh/wire.h"
#include "transport/stream.h"

typedef struct mh_ssh mh_ssh;
typedef struct mh_ssh_channel mh_ssh_channel;

#define MH_SSH_SESSION "moonherd.SshSession"

enum {
  MH_SSH_BACKLOG = 128 << 10, /* Channels stop writing while this much is unsent. */
};

typedef enum {
  MH_SSH_PLAIN,
  MH_SSH_KEYS_SENT,
  MH_SSH_ENCRYPTED,
  MH_SSH_AGREED, /* The host accepts login requests. */
  MH_SSH_READY,
} mh_ssh_phase;

/* What a worker may do with a session. It touches neither Lua nor the loop, and never waits. */
typedef void mh_ssh_step(mh_ssh *ssh);

typedef struct {
  mh_work work;
  struct mh_ssh_lender *lender;
  mh_ssh_step *step;
  mh_ssh_step *on_return; /* Called on the loop, unless the session is recalled. */
  bool out;
  bool returned; /* And the pump has not run since. */
} mh_ssh_loan;

/* What a session has its channels do. */
typedef struct {
  void (*step_one)(mh_ssh_channel *channel);
  void (*step_all)(mh_ssh *ssh);
  mh_ssh_step *send_bulk;
  void (*hang_up)(mh_ssh *ssh);
  void (*lose_all)(mh_ssh *ssh);
} mh_ssh_channel_ops;

typedef struct {
  uv_timer_t uv;
  mh_ssh *ssh;
} mh_ssh_timer;

/* Lives in a userdata, which its streams and the sessions through it anchor. */
struct mh_ssh {
  mh_ssh_loan loan;     /* First, so that its work leads to the session. */
  LIBSSH2_SESSION *lib; /* NULL once it has failed or been closed. */
  char failure[MH_SSH_TEXT_MAX];
  mh_wire wire;
  mh_waker waker;
  struct mh_ssh_block *blocks; /* What libssh2 has allocated. */
  size_t memory;               /* The bytes in `blocks`. */
  bool disconnected;           /* libssh2 may neither send nor receive any more. */

  mh_ssh_phase phase;
  bool has_keys;     /* Lua has been told so. Unlike `phase`, no worker touches it. */
  lua_State *caller; /* During a login step, for libssh2's callbacks. */
  int answers;       /* How many keyboard-interactive prompts got the password. */
  int key_steps;     /* How many steps of the key exchange were lent. */
  int result;        /* Of a login step that was lent. EAGAIN until there is one. */
  struct {
    mh_buffer data, signature;
    EVP_PKEY *key;
    const char *digest;
  } signing;

  const mh_ssh_channel_ops *channel_ops;
  mh_ssh_channel *channels;
  LIBSSH2_CHANNEL *last_closed; /* Kept, since libssh2 reads only on a channel's behalf. */
  bool pumping;
  bool pump_again; /* The pump was asked for while it ran. */
  bool has_bulk;   /* A channel has left its input for a worker. */
  bool slot_freed; /* A channel has closed, which the server may not have counted yet. */
  bool forwards_agent;
  mh_buffer env; /* For each program: names and values in turn, each followed by a NUL. */

  mh_ssh_timer *keepalive, *grace;
  int silent_limit;
};

/* failure.c. The first reason stays. The session is freed by the pump: the running one, or the
 * next. */
void mh_ssh_fail(mh_ssh *ssh, const char *why);
void mh_ssh_fail_with_code(mh_ssh *ssh, int code, const char *detail);

/* Whether `rc` is a success. Any error but EAGAIN fails the session. */
bool mh_ssh_done(mh_ssh *ssh, ssize_t rc);

/* Fails the session unless its wire had room for what came. */
void mh_ssh_check_room(mh_ssh *ssh, bool had_room);

/* memory.c: libssh2's allocator. `abstract` points to the session. */
void *mh_ssh_allocate(size_t size, void **abstract);
void *mh_ssh_reallocate(void *old, size_t size, void **abstract);
void mh_ssh_release(void *memory, void **abstract);
void mh_ssh_release_all(mh_ssh *ssh);

/* loan.c. The lender is this Lua state's. Getting it may raise, and comes before any session. */
struct mh_ssh_lender *mh_ssh_lender_of(lua_State *L);
void mh_ssh_count_session(struct mh_ssh_lender *lender, int change);
bool mh_ssh_may_lend(const mh_ssh *ssh);

/* Returns whether a worker has the session now. If so, leave it alone. */
bool mh_ssh_lend(mh_ssh *ssh, mh_ssh_step *step);

/* Ends any loan now: its step is waited for, or left out if it has not begun. Pump afterwards. */
void mh_ssh_recall(mh_ssh *ssh);

/* session.c. Returns false when memory is out. */
bool mh_ssh_init(mh_ssh *ssh, uv_loop_t *loop, const mh_ssh_channel_ops *channel_ops);

/* Does all that can be done: for every channel, or for the one that has news from our side. */
void mh_ssh_pump(mh_ssh *ssh, mh_ssh_channel *only);

/* keepalive.c */
void mh_ssh_start_keepalive(mh_ssh *ssh, uint64_t milliseconds, int limit);
