/* One channel, from its opening to its close. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transport/ssh/channel/channel.h"
#include "transport/ssh/channel/exit_status.h"

enum {
  READ_SIZE = 64 << 10,
  WINDOW = 4 << 20,
  GRACE_TICKS = 2,
};

static void free_channel(mh_ssh_channel *channel) {
  *channel->back = channel->next;
  if (channel->next) channel->next->back = channel->back;
  mh_buffer_free(&channel->input);
  free(channel);
}

/* Tells whoever uses the channel, and lets go of them. */
static void finish(mh_ssh_channel *channel, mh_ending ending) {
  mh_ssh *tunneled = channel->tunneled;
  if (channel->stream) mh_stream_end(channel->stream, ending);
  channel->stream = NULL;
  channel->tunneled = NULL;
  if (!tunneled) return;
  mh_ssh_recall(tunneled);
  tunneled->wire.tunnel = NULL;
  mh_wire_end(&tunneled->wire, ending.failure ? ending.failure : "the host closed the connection");
  mh_ssh_pump(tunneled, NULL);
}

static void fail_to_start(mh_ssh_channel *channel, const char *why, bool refused) {
  finish(channel,
         (mh_ending){.exit_code = -1, .failure = why, .unstarted = true, .refused = refused});
}

static LIBSSH2_CHANNEL *try_open(mh_ssh_channel *channel) {
  LIBSSH2_SESSION *lib = channel->ssh->lib;
  const char *type = channel->is_tunnel ? "direct-tcpip" : "session";
  unsigned size = channel->is_tunnel ? (unsigned)channel->request_size : 0;
  channel->open_sent = true;
#ifdef LIBSSH2_PARALLEL_OPENS
  libssh2_session_swap_open(lib, &channel->open_state);
#endif
  LIBSSH2_CHANNEL *opened =
      libssh2_channel_open_ex(lib, type, (unsigned)strlen(type), WINDOW,
                              LIBSSH2_CHANNEL_PACKET_DEFAULT, channel->request, size);
#ifdef LIBSSH2_PARALLEL_OPENS
  libssh2_session_swap_open(lib, &channel->open_state);
#endif
  return opened;
}

/* When a program ends, Dropbear 2022 closes each session that has none yet, runs its command all
 * the same, and aborts at the first output. So none opens there while one is about to end. */
static bool must_wait_for_exit(mh_ssh *ssh) {
  const char *banner = libssh2_session_banner_get(ssh->lib);
  if (!banner || !strstr(banner, "-dropbear")) return false;
  for (const mh_ssh_channel *it = ssh->channels; it; it = it->next) {
    if (it->stage != CLOSING || it->quiet_ticks >= MH_SSH_CLOSING_TICKS) continue;
    mh_ssh_start_grace(ssh);
    return true;
  }
  return false;
}

static bool may_open(const mh_ssh_channel *channel) {
#ifndef LIBSSH2_PARALLEL_OPENS
  for (const mh_ssh_channel *it = channel->ssh->channels; it; it = it->next)
    if (it != channel && it->stage == OPENING && it->open_sent) return false;
#endif
  return channel->stage == OPENING && (channel->open_sent || !must_wait_for_exit(channel->ssh));
}

/* Returns false if the channel is gone. */
static bool step_open(mh_ssh_channel *channel) {
  mh_ssh *ssh = channel->ssh;
  channel->lib = try_open(channel);
  char *why;
  int rc = channel->lib ? 0 : libssh2_session_last_error(ssh->lib, &why, NULL, 0);
  if (rc != LIBSSH2_ERROR_CHANNEL_FAILURE && !mh_ssh_done(ssh, rc)) return true;
  ssh->pump_again = true; /* libssh2 stopped reading at the reply. */
  if (channel->lib) {
    mh_ssh_preset_status(channel->lib);
    channel->stage = channel->is_tunnel ? RUNNING : ASKING_TTY;
    if (channel->tunneled) {
      channel->tunneled->wire.connected = true;
      mh_ssh_pump(channel->tunneled, NULL);
    }
  } else if (ssh->slot_freed && !channel->is_tunnel) {
    ssh->slot_freed = false;
  } else {
    fail_to_start(channel, channel->is_tunnel ? why : "the host allows no more sessions", true);
    free_channel(channel);
    return false;
  }
  return true;
}

/* Returns whether the request was granted. */
static bool granted(mh_ssh_channel *channel, int rc, const char *denial) {
  if (rc != LIBSSH2_ERROR_CHANNEL_REQUEST_DENIED) return mh_ssh_done(channel->ssh, rc);
  fail_to_start(channel, denial, false);
  return false;
}

/* Returns whether all have gone. As with ssh, the host may drop any of them. */
static bool send_env(mh_ssh_channel *channel) {
  mh_ssh *ssh = channel->ssh;
#ifdef LIBSSH2_FLAG_BLIND_ENV
  libssh2_session_flag(ssh->lib, LIBSSH2_FLAG_BLIND_ENV, true);
#endif
  while (channel->env_sent < ssh->env.size) {
    const char *name = mh_buffer_bytes(&ssh->env) + channel->env_sent;
    const char *value = name + strlen(name) + 1;
    int rc = libssh2_channel_setenv(channel->lib, name, value);
    if (rc != LIBSSH2_ERROR_CHANNEL_REQUEST_DENIED && !mh_ssh_done(ssh, rc)) break;
    channel->env_sent += strlen(name) + strlen(value) + 2;
  }
#ifdef LIBSSH2_FLAG_BLIND_ENV
  libssh2_session_flag(ssh->lib, LIBSSH2_FLAG_BLIND_ENV, false);
#endif
  return channel->env_sent == ssh->env.size;
}

static void step_start(mh_ssh_channel *channel) {
  LIBSSH2_CHANNEL *lib = channel->lib;
  if (channel->stage == ASKING_TTY &&
      (!channel->wants_tty ||
       granted(channel, libssh2_channel_request_pty(lib, "xterm"), "the host allows no terminal")))
    channel->stage = ASKING_AGENT;
  /* As with ssh, the program runs without the agent if the host will not have it. */
  if (channel->stage == ASKING_AGENT &&
      (!channel->ssh->forwards_agent ||
       libssh2_channel_request_auth_agent(lib) != LIBSSH2_ERROR_EAGAIN))
    channel->stage = SENDING_ENV;
  if (channel->stage == SENDING_ENV && send_env(channel)) channel->stage = STARTING;
  if (channel->stage == STARTING) {
    int rc = libssh2_channel_process_startup(lib, "exec", 4, channel->request,
                                             (unsigned)channel->request_size);
    if (granted(channel, rc, "the host refused to run a command")) {
      channel->stage = RUNNING;
      channel->ssh->wire.may_delay_acks = true;
    }
  }
  if (channel->stream && channel->stage != RUNNING && libssh2_channel_eof(lib) == 1 &&
      libssh2_channel_wait_closed(lib) == 0)
    finish(channel, (mh_ending){.exit_code = -1,
                                .failure = "the host closed the session",
                                .unstarted = channel->stage != STARTING});
}

static bool has_room(const mh_ssh_channel *channel) {
  return !channel->stream || mh_stream_has_room(channel->stream) || *channel->ssh->wire.ended;
}

/* Returns whether any bytes came. */
static bool read_output(mh_ssh_channel *channel) {
  char bytes[READ_SIZE];
  bool came = false;
  for (mh_channel from = MH_STDOUT; from <= (channel->stream ? MH_STDERR : MH_STDOUT); from++) {
    int id = from == MH_STDERR ? SSH_EXTENDED_DATA_STDERR : 0;
    ssize_t count = READ_SIZE;
    while (count == READ_SIZE && has_room(channel)) {
      count = libssh2_channel_read_ex(channel->lib, id, bytes, sizeof bytes);
      if (!mh_ssh_done(channel->ssh, count) || count == 0) break;
      came = true;
      if (channel->stream)
        mh_stream_receive(channel->stream, from, bytes, (size_t)count);
      else
        mh_ssh_check_room(channel->tunneled,
                          mh_wire_receive(&channel->tunneled->wire, bytes, (size_t)count));
    }
  }
  return came;
}

/* Returns whether the host has said how the program ended. */
static bool read_ending(mh_ssh_channel *channel, mh_ending *ending,
                        char signal[MH_SSH_SIGNAL_MAX]) {
  char *name = NULL;
  libssh2_channel_get_exit_signal(channel->lib, &name, NULL, NULL, NULL, NULL, NULL);
  int status = libssh2_channel_get_exit_status(channel->lib);
  /* Windows has 32-bit statuses, which would read as "none" here. */
  *ending = (mh_ending){.exit_code = name ? -1 : status < MH_SSH_NO_STATUS ? 255 : status};
  if (name) {
    int plain = (int)strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789");
    snprintf(signal, MH_SSH_SIGNAL_MAX, "%.*s", plain, name);
    ending->signal = signal;
    libssh2_free(channel->ssh->lib, name);
  } else if (status == MH_SSH_NO_STATUS && channel->is_program) {
    ending->failure = "the host closed the session without an exit status";
  }
  return ending->signal || ending->exit_code >= 0;
}

/* A daemon may hold the output open after the program has exited. Silence alone might be a slow
 * network, so it takes a request that is answered with no output before the answer. */
static bool output_is_complete(mh_ssh_channel *channel) {
  if (!channel->exited) mh_ssh_start_grace(channel->ssh);
  channel->exited = true;
  if (!channel->checking && channel->quiet_ticks < GRACE_TICKS) return false;
  channel->checking = libssh2_channel_setenv(channel->lib, "MOONHERD", "") == LIBSSH2_ERROR_EAGAIN;
  return !channel->checking && channel->quiet_ticks >= GRACE_TICKS;
}

static void step_run(mh_ssh_channel *channel) {
  if (channel->tunneled && channel->tunneled->loan.out) return; /* Its return resumes us. */
  bool came = read_output(channel);
  bool took = mh_ssh_send_input(channel);
  if (came || !has_room(channel)) channel->quiet_ticks = 0;
  if (channel->tunneled && (came || took)) mh_ssh_pump(channel->tunneled, NULL);

  mh_ending ending;
  char signal[MH_SSH_SIGNAL_MAX];
  bool exited = read_ending(channel, &ending, signal);
  bool eof = libssh2_channel_eof(channel->lib) == 1;
  /* Only a program has a status, which may come long after the end of its output. */
  if (eof ? exited || !channel->is_program || libssh2_channel_wait_closed(channel->lib) == 0
          : exited && output_is_complete(channel))
    finish(channel, ending);
}

static void step_close(mh_ssh_channel *channel) {
  mh_ssh *ssh = channel->ssh;
  /* Tops the window up now, so that reading on this channel's behalf never sends again. */
  if (channel->stage != CLOSING) libssh2_channel_read(channel->lib, &(char){0}, 0);
  channel->stage = CLOSING;
  mh_buffer_free(&channel->input);
  if (!mh_ssh_done(ssh, libssh2_channel_close(channel->lib))) return;
  if (ssh->last_closed) libssh2_channel_free(ssh->last_closed);
  ssh->last_closed = channel->lib;
  ssh->slot_freed = true;
  ssh->pump_again = true; /* Another may have been waiting for this. */
  free_channel(channel);
}

static bool is_used(const mh_ssh_channel *channel) { return channel->stream || channel->tunneled; }

void mh_ssh_channel_step(mh_ssh_channel *channel) {
  if (channel->stage == UNCLAIMED) return mh_wake(&channel->ssh->waker);
  if (!channel->lib && !channel->open_sent && !is_used(channel)) return free_channel(channel);
  if (!channel->lib && may_open(channel) && !step_open(channel)) return;
  if (!channel->lib) return;
  if (is_used(channel) && channel->stage < RUNNING) step_start(channel);
  if (is_used(channel) && channel->stage == RUNNING) step_run(channel);
  if (!is_used(channel)) step_close(channel);
}

void mh_ssh_channel_lose(mh_ssh_channel *channel) {
  char why[2 * MH_SSH_TEXT_MAX];
  snprintf(why, sizeof why, "%s%s", channel->is_tunnel ? "the jump host was lost: " : "",
           channel->ssh->failure);
  finish(channel,
         (mh_ending){.exit_code = -1, .failure = why, .unstarted = channel->stage < STARTING});
  free_channel(channel);
}
