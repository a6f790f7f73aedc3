/* What a channel sends. A little is encrypted on the loop, and much on a worker. */
#include "transport/ssh/channel/channel.h"

enum { BULK = 64 << 10 }; /* Fewer bytes are not worth waking a worker for. */

static void encrypt_input(mh_ssh_channel *channel) {
  mh_ssh *ssh = channel->ssh;
  mh_buffer *input = &channel->input;
  while (input->size > 0 && ssh->wire.out.size < MH_SSH_BACKLOG) {
    ssize_t count = libssh2_channel_write(channel->lib, mh_buffer_bytes(input), input->size);
    channel->stalled = count <= 0 && libssh2_channel_window_write(channel->lib) > 0;
    if (!mh_ssh_done(ssh, count) || count == 0) break;
    mh_buffer_consume(input, (size_t)count);
  }
}

static bool can_send_bulk(const mh_ssh_channel *channel) {
  return channel->input.size >= BULK && channel->ssh->wire.out.size < MH_SSH_BACKLOG &&
         !channel->stalled && libssh2_channel_window_write(channel->lib) >= BULK;
}

/* Returns whether it took more from the channel's user. */
static bool refill(mh_ssh_channel *channel) {
  mh_stream *stream = channel->stream;
  mh_buffer *waiting = stream ? &stream->input : &channel->tunneled->wire.out;
  if (channel->input.size > 0 || waiting->size == 0) return false;
  channel->input = stream ? mh_stream_take_input(stream) : mh_buffer_take(waiting);
  return true;
}

bool mh_ssh_send_input(mh_ssh_channel *channel) {
  mh_ssh *ssh = channel->ssh;
  bool took = false;
  for (;; took = true) {
    if (can_send_bulk(channel) && mh_ssh_may_lend(ssh))
      ssh->has_bulk = true;
    else
      encrypt_input(channel);
    if (!refill(channel)) break;
  }
  bool ended = channel->stream && channel->stream->input_ended && channel->input.size == 0;
  if (ended && !channel->eof_sent)
    channel->eof_sent = mh_ssh_done(ssh, libssh2_channel_send_eof(channel->lib));
  if (*channel->signal && mh_ssh_done(ssh, libssh2_channel_signal(channel->lib, channel->signal)))
    *channel->signal = '\0';
  return took;
}

void mh_ssh_send_bulk(mh_ssh *ssh) {
  for (mh_ssh_channel *it = ssh->channels; it; it = it->next) {
    while (can_send_bulk(it) && !*ssh->failure) {
      encrypt_input(it);
      mh_wire_send(&ssh->wire);
    }
  }
}
