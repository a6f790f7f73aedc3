#include "result/output.h"

#include "support/class.h"

static size_t *runs_of(const mh_output *output, size_t *count) {
  *count = output->runs.size / sizeof(size_t);
  return (size_t *)output->runs.memory;
}

bool mh_output_append(mh_output *output, mh_channel channel, const char *bytes, size_t size) {
  if (size == 0) return true;
  size_t count;
  size_t *runs = runs_of(output, &count);
  while (count == 0 || (count - 1) % 2 != channel) {
    if (!mh_buffer_append(&output->runs, &(size_t){0}, sizeof(size_t))) return false;
    runs = runs_of(output, &count);
  }
  if (!mh_buffer_append(&output->bytes[channel], bytes, size)) return false;
  runs[count - 1] += size;
  return true;
}

/* What is left is one channel's, so it needs no more runs however often this is done. */
void mh_output_discard(mh_output *output, mh_channel channel) {
  mh_buffer_free(&output->bytes[channel]);
  size_t count;
  size_t *runs = runs_of(output, &count);
  if (count > 2) count = 2;
  for (size_t i = 0; i < count; i++) runs[i] = output->bytes[i].size;
  output->runs.size = count * sizeof(size_t);
}

size_t mh_output_size(const mh_output *output) {
  return output->bytes[MH_STDOUT].size + output->bytes[MH_STDERR].size;
}

void mh_output_free(mh_output *output) {
  mh_buffer_free(&output->bytes[MH_STDOUT]);
  mh_buffer_free(&output->bytes[MH_STDERR]);
  mh_buffer_free(&output->runs);
}

void mh_output_push_merged(lua_State *L, const mh_output *output) {
  const char *at[] = {mh_buffer_bytes(&output->bytes[0]), mh_buffer_bytes(&output->bytes[1])};
  size_t count;
  const size_t *runs = runs_of(output, &count);
  luaL_Buffer merged;
  luaL_buffinitsize(L, &merged, mh_output_size(output));
  for (size_t i = 0; i < count; i++) {
    luaL_addlstring(&merged, at[i % 2], runs[i]);
    at[i % 2] += runs[i];
  }
  luaL_pushresult(&merged);
}

static mh_output *check_output(lua_State *L) { return luaL_checkudata(L, 1, MH_OUTPUT); }

static int push_channel(lua_State *L, mh_channel channel) {
  const mh_buffer *bytes = &check_output(L)->bytes[channel];
  lua_pushlstring(L, mh_buffer_bytes(bytes), bytes->size);
  return 1;
}

static int output_stdout(lua_State *L) { return push_channel(L, MH_STDOUT); }
static int output_stderr(lua_State *L) { return push_channel(L, MH_STDERR); }

static int output_merged(lua_State *L) {
  mh_output_push_merged(L, check_output(L));
  return 1;
}

static int output_append(lua_State *L) {
  static const char *const names[] = {"stdout", "stderr", NULL};
  size_t size;
  const char *bytes = luaL_checklstring(L, 3, &size);
  if (!mh_output_append(check_output(L), luaL_checkoption(L, 2, NULL, names), bytes, size))
    return luaL_error(L, "out of memory");
  lua_settop(L, 1);
  return 1;
}

static int output_size(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)mh_output_size(check_output(L)));
  return 1;
}

static int output_gc(lua_State *L) {
  mh_output_free(check_output(L));
  return 0;
}

mh_output *mh_output_new(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", output_gc}, {"__len", output_size}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"stdout", output_stdout},
                                     {"stderr", output_stderr},
                                     {"merged", output_merged},
                                     {"append", output_append},
                                     {NULL, NULL}};
  static const mh_class type = {MH_OUTPUT, metamethods, methods};
  return mh_object_new(L, &type, sizeof(mh_output), 0);
}
