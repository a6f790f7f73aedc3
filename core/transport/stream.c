#include "transport/stream.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "support/class.h"

#define STREAM "moonherd.Stream"

enum {
  DEFAULT_LIMIT = 1 << 20,
  LIVE_BACKLOG = 256 << 10, /* Output that may wait for a live reader. */
  INPUT_LOW = 256 << 10,    /* A writer is woken when less input than this is left. */
  MARKS_MAX = 4096,         /* Bytes. An honest runner has four marks waiting at most. */
};

typedef struct {
  mh_stream *stream;
  mh_channel channel;
} source;

static void on_data(void *context, const char *bytes, size_t size) {
  const source *from = context;
  mh_stream *stream = from->stream;
  if (stream->overflowed) return;
  size_t held = mh_output_size(&stream->output, MH_PART_MERGED);
  size_t room = stream->live ? size : stream->limit > held ? stream->limit - held : 0;
  stream->output_error = mh_output_append(&stream->output, from->channel, bytes,
                                          size < room ? size : room, stream->live);
  stream->overflowed = stream->output_error || size > room;
  if (stream->live || stream->overflowed) mh_wake(&stream->waker);
}

static void on_mark(void *context, const char *text, size_t size) {
  const source *from = context;
  mh_stream *stream = from->stream;
  if (size > 0 && text[0] == '^') mh_output_discard(&stream->output, from->channel);
  char *record =
      stream->marks.size < MARKS_MAX ? mh_buffer_reserve(&stream->marks, 2 + size) : NULL;
  if (record) {
    record[0] = (char)from->channel;
    record[1] = (char)size;
    memcpy(record + 2, text, size);
    stream->marks.size += 2 + size;
  } else {
    stream->overflowed = true;
  }
  mh_wake(&stream->waker);
}

static void flush_framers(mh_stream *stream) {
  for (mh_channel channel = MH_STDOUT; channel <= MH_STDERR; channel++)
    mh_framer_flush(&stream->framers[channel],
                    &(mh_framer_sink){on_data, on_mark, &(source){stream, channel}});
}

void mh_stream_attach(mh_stream *stream, const mh_stream_ops *ops, void *link) {
  stream->ops = ops;
  stream->link = link;
}

void mh_stream_sent(mh_stream *stream, size_t size) {
  bool was_high = stream->input.size >= INPUT_LOW;
  mh_buffer_consume(&stream->input, size);
  if (was_high && stream->input.size < INPUT_LOW) mh_wake(&stream->waker);
}

mh_buffer mh_stream_take_input(mh_stream *stream) {
  if (stream->input.size >= INPUT_LOW) mh_wake(&stream->waker);
  return mh_buffer_take(&stream->input);
}

bool mh_stream_has_room(const mh_stream *stream) {
  return !stream->live || mh_output_size(&stream->output, MH_PART_MERGED) < LIVE_BACKLOG;
}

void mh_stream_receive(mh_stream *stream, mh_channel channel, const char *bytes, size_t size) {
  mh_framer_feed(&stream->framers[channel], bytes, size,
                 &(mh_framer_sink){on_data, on_mark, &(source){stream, channel}});
}

void mh_stream_end(mh_stream *stream, mh_ending ending) {
  flush_framers(stream);
  const char **text = ending.signal ? &ending.signal : &ending.failure;
  if (ending.signal) ending.failure = NULL;
  if (*text) {
    mh_buffer_append(&stream->ending_text, *text, strlen(*text) + 1);
    *text = mh_buffer_bytes(&stream->ending_text);
  }
  stream->ending = ending;
  stream->ended = true;
  stream->link = NULL;
  mh_buffer_free(&stream->input);
  mh_wake(&stream->waker);
}

static mh_stream *check_stream(lua_State *L) { return luaL_checkudata(L, 1, STREAM); }

static void resume(mh_stream *stream) {
  if (stream->link) stream->ops->resume(stream->link);
}

static bool takes_input(const mh_stream *stream) { return stream->link && !stream->input_ended; }

static int stream_write(lua_State *L) {
  mh_stream *stream = check_stream(L);
  for (int i = 2; i <= lua_gettop(L) && takes_input(stream); i++) {
    size_t size;
    const char *bytes = luaL_checklstring(L, i, &size);
    if (!mh_buffer_append(&stream->input, bytes, size)) return luaL_error(L, "out of memory");
  }
  resume(stream);
  return 0;
}

/* As pread, from the file or the string that is argument 2. */
static ssize_t read_source(lua_State *L, char *room, size_t size, size_t offset) {
  if (lua_isinteger(L, 2)) return pread((int)lua_tointeger(L, 2), room, size, (off_t)offset);
  memcpy(room, lua_tostring(L, 2) + offset, size);
  return (ssize_t)size;
}

static int stream_write_from(lua_State *L) {
  mh_stream *stream = check_stream(L);
  size_t offset = (size_t)luaL_checkinteger(L, 3);
  size_t size = (size_t)luaL_checkinteger(L, 4);
  if (!lua_isinteger(L, 2)) {
    size_t length;
    luaL_checklstring(L, 2, &length);
    luaL_argcheck(L, offset <= length, 3, "past the end");
    if (size > length - offset) size = length - offset;
  }
  char *room = mh_buffer_reserve(&stream->input, size);
  if (!room) return luaL_error(L, "out of memory");
  ssize_t count = read_source(L, room, size, offset);
  if (count < 0) return luaL_fileresult(L, 0, NULL);
  if (takes_input(stream)) stream->input.size += (size_t)count;
  resume(stream);
  lua_pushinteger(L, count);
  return 1;
}

static int stream_wants_input(lua_State *L) {
  mh_stream *stream = check_stream(L);
  lua_pushboolean(L, takes_input(stream) && stream->input.size < INPUT_LOW);
  return 1;
}

static int stream_end_input(lua_State *L) {
  mh_stream *stream = check_stream(L);
  stream->input_ended = true;
  resume(stream);
  return 0;
}

static int stream_frame(lua_State *L) {
  mh_stream *stream = check_stream(L);
  size_t size;
  const char *tag = luaL_checklstring(L, 2, &size);
  luaL_argcheck(L, size > 0 && size <= MH_TAG_MAX && !memchr(tag, '@', size), 2, "invalid tag");
  flush_framers(stream);
  for (mh_framer *framer = stream->framers; framer < stream->framers + 2; framer++) {
    framer->opening[0] = '@';
    memcpy(framer->opening + 1, tag, size);
    framer->opening_size = 1 + size;
  }
  return 0;
}

static int stream_next_mark(lua_State *L) {
  mh_buffer *marks = &check_stream(L)->marks;
  if (marks->size == 0) return 0;
  const unsigned char *record = (unsigned char *)mh_buffer_bytes(marks);
  lua_pushlstring(L, (const char *)record + 2, record[1]);
  lua_pushstring(L, record[0] == MH_STDOUT ? "stdout" : "stderr");
  mh_buffer_consume(marks, 2 + (size_t)record[1]);
  return 2;
}

static int stream_collect(lua_State *L) {
  mh_stream *stream = check_stream(L);
  stream->live = lua_isnoneornil(L, 2);
  if (!stream->live) stream->limit = (size_t)luaL_checkinteger(L, 2);
  stream->overflowed = false;
  stream->output_error = 0;
  resume(stream);
  return 0;
}

static int stream_take(lua_State *L) {
  mh_stream *stream = check_stream(L);
  bool had_room = mh_stream_has_room(stream);
  mh_output *taken = mh_output_new(L);
  mh_output empty = *taken;
  *taken = stream->output;
  stream->output = empty;
  if (!had_room) resume(stream);
  /* The collector cannot see this memory, and would let large outputs pile up. */
  int kilobytes = (int)(mh_output_size(taken, MH_PART_MERGED) >> 10);
  if (kilobytes > 0) lua_gc(L, LUA_GCSTEP, kilobytes);
  return 1;
}

static int stream_overflowed(lua_State *L) {
  const mh_stream *stream = check_stream(L);
  lua_pushboolean(L, stream->overflowed);
  if (!stream->output_error) return 1;
  mh_spill_push_failure(L, stream->output_error);
  return 2;
}

static int stream_ending(lua_State *L) {
  mh_stream *stream = check_stream(L);
  if (!stream->ended) return 0;
  const mh_ending *ending = &stream->ending;
  lua_createtable(L, 0, 4);
  if (ending->exit_code >= 0) {
    lua_pushinteger(L, ending->exit_code);
    lua_setfield(L, -2, "exit_code");
  }
  lua_pushstring(L, ending->signal);
  lua_setfield(L, -2, "signal");
  lua_pushstring(L, ending->failure);
  lua_setfield(L, -2, "failure");
  lua_pushboolean(L, ending->unstarted || ending->refused);
  lua_setfield(L, -2, "unstarted");
  lua_pushboolean(L, ending->refused);
  lua_setfield(L, -2, "refused");
  return 1;
}

static int stream_watch(lua_State *L) {
  mh_waker_set(L, &check_stream(L)->waker, 2);
  return 0;
}

static int stream_signal(lua_State *L) {
  mh_stream *stream = check_stream(L);
  const char *name = luaL_checkstring(L, 2);
  if (stream->link && stream->ops->signal) stream->ops->signal(stream->link, name);
  return 0;
}

static int stream_close(lua_State *L) {
  mh_stream *stream = check_stream(L);
  if (!stream->link) return 0;
  void *link = stream->link;
  mh_stream_end(stream, (mh_ending){.exit_code = -1, .failure = "the connection was closed"});
  stream->ops->abandon(link);
  return 0;
}

static int stream_gc(lua_State *L) {
  mh_stream *stream = check_stream(L);
  mh_waker_clear(&stream->waker);
  stream_close(L);
  mh_output_clear(&stream->output);
  mh_buffer_free(&stream->input);
  mh_buffer_free(&stream->marks);
  mh_buffer_free(&stream->ending_text);
  stream->ending.signal = stream->ending.failure = NULL;
  return 0;
}

mh_stream *mh_stream_new(lua_State *L) {
  static const luaL_Reg metamethods[] = {
      {"__gc", stream_gc}, {"__close", stream_close}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"write", stream_write},
                                     {"write_from", stream_write_from},
                                     {"wants_input", stream_wants_input},
                                     {"end_input", stream_end_input},
                                     {"frame", stream_frame},
                                     {"next_mark", stream_next_mark},
                                     {"collect", stream_collect},
                                     {"take", stream_take},
                                     {"overflowed", stream_overflowed},
                                     {"ending", stream_ending},
                                     {"watch", stream_watch},
                                     {"signal", stream_signal},
                                     {"close", stream_close},
                                     {NULL, NULL}};
  static const mh_class type = {STREAM, metamethods, methods};
  mh_spill *spill = mh_spill_of(L);
  mh_stream *stream = mh_object_new(L, &type, sizeof *stream, 1);
  mh_output_init(&stream->output, spill);
  stream->limit = DEFAULT_LIMIT;
  return stream;
}
