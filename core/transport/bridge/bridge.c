/* moonherd.core.bridge: a Stream whose other end is Lua. */
#include "support/class.h"
#include "transport/stream.h"

#define BRIDGE "moonherd.Bridge"

/* It and its stream anchor each other, and whichever is finalized first lets go of the other. */
typedef struct {
  mh_stream *stream; /* NULL once ended or abandoned. */
  mh_waker waker;
} bridge;

static void resume(void *link) { mh_wake(&((bridge *)link)->waker); }

static void abandon(void *link) {
  ((bridge *)link)->stream = NULL;
  resume(link);
}

static bridge *check_bridge(lua_State *L) { return luaL_checkudata(L, 1, BRIDGE); }

static void end_stream(bridge *self, mh_ending ending) {
  if (self->stream) mh_stream_end(self->stream, ending);
  abandon(self);
}

static int bridge_read(lua_State *L) {
  mh_stream *stream = check_bridge(L)->stream;
  lua_Integer most = luaL_checkinteger(L, 2);
  luaL_argcheck(L, most > 0, 2, "not positive");
  if (!stream) return 0;
  size_t size = stream->input.size < (size_t)most ? stream->input.size : (size_t)most;
  lua_pushlstring(L, mh_buffer_bytes(&stream->input), size);
  mh_stream_sent(stream, size);
  lua_pushboolean(L, stream->input_ended && stream->input.size == 0);
  return 2;
}

static int bridge_write(lua_State *L) {
  static const char *const channels[] = {[MH_STDOUT] = "stdout", [MH_STDERR] = "stderr", NULL};
  mh_stream *stream = check_bridge(L)->stream;
  size_t size;
  const char *bytes = luaL_checklstring(L, 2, &size);
  mh_channel channel = (mh_channel)luaL_checkoption(L, 3, "stdout", channels);
  if (stream) mh_stream_receive(stream, channel, bytes, size);
  return 0;
}

static int bridge_is_full(lua_State *L) {
  mh_stream *stream = check_bridge(L)->stream;
  lua_pushboolean(L, stream && !mh_stream_has_room(stream));
  return 1;
}

static int bridge_is_open(lua_State *L) {
  lua_pushboolean(L, check_bridge(L)->stream != NULL);
  return 1;
}

static int bridge_finish(lua_State *L) {
  bridge *self = check_bridge(L);
  end_stream(self, (mh_ending){.exit_code = luaL_optinteger(L, 2, -1),
                               .failure = luaL_optstring(L, 3, NULL)});
  return 0;
}

static int bridge_watch(lua_State *L) {
  mh_waker_set(L, &check_bridge(L)->waker, 2);
  return 0;
}

static int bridge_gc(lua_State *L) {
  bridge *self = check_bridge(L);
  mh_waker_clear(&self->waker);
  if (self->stream) self->stream->link = NULL;
  self->stream = NULL;
  return 0;
}

static int bridge_new(lua_State *L) {
  static const mh_stream_ops ops = {resume, NULL, abandon};
  static const luaL_Reg metamethods[] = {{"__gc", bridge_gc}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"read", bridge_read},
                                     {"write", bridge_write},
                                     {"is_full", bridge_is_full},
                                     {"is_open", bridge_is_open},
                                     {"finish", bridge_finish},
                                     {"watch", bridge_watch},
                                     {NULL, NULL}};
  static const mh_class type = {BRIDGE, metamethods, methods};
  lua_settop(L, 0);
  mh_stream *stream = mh_stream_new(L);
  bridge *self = mh_object_new(L, &type, sizeof *self, 1);
  lua_pushvalue(L, 2);
  lua_setiuservalue(L, 1, 1);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, 2, 1);
  self->stream = stream;
  mh_stream_attach(stream, &ops, self);
  return 2;
}

MH_EXPORT int luaopen_moonherd_core_bridge(lua_State *L) {
  static const luaL_Reg functions[] = {{"new", bridge_new}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
