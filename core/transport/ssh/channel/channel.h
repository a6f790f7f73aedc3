/* Channels: a program or a forwarded agent on a Stream, or a tunnel that carries a session. */
#pragma once

#include "transport/ssh/session/session.h"

enum {
  MH_SSH_SIGNAL_MAX = 32,
  MH_SSH_CLOSING_TICKS = 15, /* After these, a closed channel's program is taken to live on. */
};

typedef enum {
  OPENING,
  ASKING_TTY,
  ASKING_AGENT,
  SENDING_ENV,
  STARTING,
  UNCLAIMED,
  RUNNING,
  CLOSING
} mh_ssh_stage;

struct mh_ssh_channel {
  mh_ssh *ssh;
  mh_ssh_channel *next, **back;
  LIBSSH2_CHANNEL *lib; /* NULL while it is opening. */
  mh_ssh_stage stage;
  /* Its user is one of these two. Both are NULL once the user has let go. */
  mh_stream *stream;
  mh_ssh *tunneled; /* The session that runs through this channel. */
  bool is_program, is_tunnel, wants_tty, open_sent, eof_sent;
  mh_buffer input; /* Taken from its user, who may go on writing while a worker has this. */
  bool stalled;    /* libssh2 took none of it, window or not: new keys are being made. */
  bool exited;     /* The exit status came before the end of the output. */
  bool checking;   /* We are asking the host whether more output will come. */
  int quiet_ticks;
  size_t env_sent;                /* Bytes of the session's `env`. */
  char signal[MH_SSH_SIGNAL_MAX]; /* To be sent. */
#ifdef LIBSSH2_PARALLEL_OPENS
  libssh2_open_state open_state;
#endif
  size_t request_size;
  char request[]; /* The command, or where the tunnel leads. */
};

/* grace.c: counts `quiet_ticks` for each channel that has exited or is closing. */
void mh_ssh_start_grace(mh_ssh *ssh);

/* send.c: what channels send. */
bool mh_ssh_send_input(mh_ssh_channel *channel); /* Returns whether its user has room for more. */
mh_ssh_step mh_ssh_send_bulk;                    /* Sends what that has left for a worker. */

/* channel.c: one channel's progress. Both may free it. */
void mh_ssh_channel_step(mh_ssh_channel *channel);
void mh_ssh_channel_lose(mh_ssh_channel *channel); /* Its session has failed. */

/* channels.c: a session's channels. The first two return false when memory is out. */
bool mh_ssh_exec(mh_ssh *ssh, mh_stream *stream, const char *command, size_t size, bool tty);
bool mh_ssh_tunnel(mh_ssh *ssh, mh_ssh *tunneled, const char *request, size_t size);
void mh_ssh_forward_agent(mh_ssh *ssh);
mh_ssh_channel *mh_ssh_unclaimed(mh_ssh *ssh); /* One that the host opened to our agent. */
void mh_ssh_channel_attach(mh_ssh_channel *channel, mh_stream *stream);
/* Reads what has arrived, through jump hosts too, without waiting for the loop. */
void mh_ssh_catch_up(mh_ssh *ssh);
extern const mh_ssh_channel_ops mh_ssh_channels;
