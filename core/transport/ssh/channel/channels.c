/* A session's channels: how they come, and what is done to all of them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transport/ssh/channel/channel.h"

/* Every turn walks all of a session's channels, so a host may not open them without end. */
enum { AGENT_CHANNELS_MAX = 1000 };

static mh_ssh_channel *add(mh_ssh *ssh, const char *request, size_t size) {
  mh_ssh_channel *channel = calloc(1, sizeof *channel + size);
  if (!channel) return NULL;
  mh_ssh_channel **end = &ssh->channels;
  while (*end) end = &(*end)->next;
  *end = channel;
  channel->back = end;
  channel->ssh = ssh;
  channel->request_size = size;
  memcpy(channel->request, request, size);
  return channel;
}

static void step_all(mh_ssh *ssh) {
  /* All that came is sorted first, so that no channel's step brings news for an earlier one. */
  LIBSSH2_CHANNEL *any = ssh->last_closed;
  for (mh_ssh_channel *it = ssh->channels; it && !any; it = it->next) any = it->lib;
  /* Under chacha20-poly1305 one call stops after a packet or two. */
  for (size_t had = SIZE_MAX; any && ssh->wire.in.size < had && !*ssh->failure;) {
    had = ssh->wire.in.size;
    mh_ssh_done(ssh, libssh2_channel_read(any, &(char){0}, 0));
    if (ssh->wire.in.size == 0) break;
  }
  for (mh_ssh_channel *it = ssh->channels, *next; it && !*ssh->failure; it = next) {
    next = it->next;
    mh_ssh_channel_step(it);
  }
}

static void hang_up(mh_ssh *ssh) {
  for (mh_ssh_channel *it = ssh->channels; it; it = it->next)
    if (it->lib) libssh2_channel_close(it->lib);
}

static void lose_all(mh_ssh *ssh) {
  while (ssh->channels) mh_ssh_channel_lose(ssh->channels);
}

const mh_ssh_channel_ops mh_ssh_channels = {
    .step_one = mh_ssh_channel_step,
    .step_all = step_all,
    .send_bulk = mh_ssh_send_bulk,
    .hang_up = hang_up,
    .lose_all = lose_all,
};

static void resume(void *link) { mh_ssh_pump(((mh_ssh_channel *)link)->ssh, link); }

static void abandon(void *link) {
  mh_ssh_channel *channel = link;
  channel->stream = NULL;
  channel->tunneled = NULL;
  resume(channel);
}

static void send_signal(void *link, const char *name) {
  mh_ssh_channel *channel = link;
  snprintf(channel->signal, sizeof channel->signal, "%s", name);
  resume(channel);
}

void mh_ssh_channel_attach(mh_ssh_channel *channel, mh_stream *stream) {
  static const mh_stream_ops ops = {resume, send_signal, abandon};
  if (channel->stage == UNCLAIMED) channel->stage = RUNNING;
  channel->stream = stream;
  mh_stream_attach(stream, &ops, channel);
  resume(channel);
}

bool mh_ssh_exec(mh_ssh *ssh, mh_stream *stream, const char *command, size_t size, bool tty) {
  mh_ssh_channel *channel = add(ssh, command, size);
  if (!channel) return false;
  channel->is_program = true;
  channel->wants_tty = tty;
  mh_ssh_channel_attach(channel, stream);
  return true;
}

bool mh_ssh_tunnel(mh_ssh *ssh, mh_ssh *tunneled, const char *request, size_t size) {
  static const mh_tunnel_ops ops = {resume, abandon};
  mh_ssh_channel *channel = add(ssh, request, size);
  if (!channel) return false;
  channel->is_tunnel = true;
  channel->tunneled = tunneled;
  tunneled->wire.tunnel = channel;
  tunneled->wire.tunnel_ops = &ops;
  resume(channel);
  return true;
}

void mh_ssh_catch_up(mh_ssh *ssh) {
  mh_ssh_channel *tunnel = ssh->wire.tunnel;
  if (tunnel) mh_ssh_catch_up(tunnel->ssh);
  mh_ssh_recall(ssh);
  mh_ssh_check_room(ssh, mh_wire_catch_up(&ssh->wire));
  mh_ssh_pump(ssh, NULL);
}

static LIBSSH2_AUTHAGENT_FUNC(on_agent_channel) {
  (void)session;
  mh_ssh *ssh = *abstract;
  int open = 0;
  for (const mh_ssh_channel *it = ssh->channels; it; it = it->next)
    open += !it->is_program && !it->is_tunnel;
  if (open >= AGENT_CHANNELS_MAX)
    return mh_ssh_fail(ssh, "the host opened too many connections to the agent");
  mh_ssh_channel *added = ssh->disconnected ? NULL : add(ssh, "", 0);
  if (!added) return mh_ssh_fail(ssh, "out of memory");
  added->lib = channel;
  added->stage = UNCLAIMED;
  ssh->pump_again = true; /* Its step wakes Lua, which a worker must not. */
}

void mh_ssh_forward_agent(mh_ssh *ssh) {
  ssh->forwards_agent = true;
  libssh2_session_callback_set2(ssh->lib, LIBSSH2_CALLBACK_AUTHAGENT,
                                (libssh2_cb_generic *)on_agent_channel);
}

mh_ssh_channel *mh_ssh_unclaimed(mh_ssh *ssh) {
  mh_ssh_channel *it = ssh->channels;
  while (it && it->stage != UNCLAIMED) it = it->next;
  return it;
}
