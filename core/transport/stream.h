/* A running program's stdin, stdout, stderr and exit status: what every transport's `exec` gives.
 *
 * Lua owns the stream. The transport attaches a link to it, sends what is in `input`, reports what
 * arrives, and ends it once. None of these functions calls Lua or the link. */
#pragma once

#include "result/output.h"
#include "support/waker.h"
#include "transport/framing.h"

typedef struct {
  /* There is new input, its end, or room for output again. */
  void (*resume)(void *link);
  /* Asks the program to end; `name` has no "SIG". May be NULL. */
  void (*signal)(void *link, const char *name);
  /* Lua has closed the stream before its end. The link must forget it and clean up by itself. */
  void (*abandon)(void *link);
} mh_stream_ops;

typedef struct {
  long long exit_code; /* -1 unless one is known to have come. Windows has 32 unsigned bits. */
  const char *signal;  /* Without "SIG", or NULL. */
  const char *failure; /* Why there is neither, or NULL. */
  bool unstarted;      /* The program certainly never ran, so trying again is safe. */
  bool refused;        /* The peer takes no more streams for now; implies `unstarted`. */
} mh_ending;

typedef struct {
  /* For the transport to read. */
  mh_buffer input;
  bool input_ended; /* Send EOF once `input` is empty. */

  const mh_stream_ops *ops;
  void *link; /* NULL once ended or closed. */
  mh_waker waker;
  mh_framer framers[2];
  mh_output output;
  mh_buffer marks; /* For each: its channel, its length and its text. */
  size_t limit;
  int output_error; /* The errno that kept output out, if that is why it has overflowed. */
  bool live, overflowed, ended;
  mh_ending ending;
  mh_buffer ending_text;
} mh_stream;

/* Pushes a Stream. The transport may keep the pointer until it ends the stream or `abandon` runs.
 * Its uservalue 1 is free for anchoring what the link needs. */
mh_stream *mh_stream_new(lua_State *L);

void mh_stream_attach(mh_stream *stream, const mh_stream_ops *ops, void *link);

/* The first `size` bytes of `input` are on their way, or the program will never read them. */
void mh_stream_sent(mh_stream *stream, size_t size);

/* Hands over all of `input`, which counts as sent. */
mh_buffer mh_stream_take_input(mh_stream *stream);

/* False while Lua is behind: stop reading until `resume`. */
bool mh_stream_has_room(const mh_stream *stream);

void mh_stream_receive(mh_stream *stream, mh_channel channel, const char *bytes, size_t size);

/* Call it after the last output. It copies the texts and detaches the link. */
void mh_stream_end(mh_stream *stream, mh_ending ending);
