#include "result/output.h"

#include "support/class.h"

void mh_output_init(mh_output *output, mh_spill *spill) {
  const mh_spool empty = {.spill = spill};
  *output = (mh_output){.bytes = {empty, empty}, .runs = empty};
}

static size_t closed_runs(const mh_output *output) { return output->runs.size / sizeof(size_t); }

int mh_output_append(mh_output *output, mh_channel channel, const char *bytes, size_t size,
                     bool transient) {
  if (size == 0) return 0;
  if (closed_runs(output) % 2 != channel) {
    int error = mh_spool_append(&output->runs, &output->open_run, sizeof(size_t), transient);
    if (error) return error;
    output->open_run = 0;
  }
  int error = mh_spool_append(&output->bytes[channel], bytes, size, transient);
  if (!error) output->open_run += size;
  return error;
}

void mh_output_discard(mh_output *output, mh_channel channel) {
  mh_spool_clear(&output->bytes[channel]);
  mh_spool_clear(&output->runs);
  output->open_run = output->bytes[MH_STDOUT].size;
  /* What is left of stderr needs an empty run of stdout before it. */
  if (output->bytes[MH_STDERR].size == 0) return;
  if (mh_spool_append(&output->runs, &output->open_run, sizeof(size_t), true) == 0)
    output->open_run = output->bytes[MH_STDERR].size;
  else
    mh_spool_clear(&output->bytes[MH_STDERR]);
}

size_t mh_output_size(const mh_output *output, mh_part part) {
  if (part != MH_PART_MERGED) return output->bytes[part].size;
  return output->bytes[MH_STDOUT].size + output->bytes[MH_STDERR].size;
}

void mh_output_clear(mh_output *output) {
  mh_spool_clear(&output->bytes[MH_STDOUT]);
  mh_spool_clear(&output->bytes[MH_STDERR]);
  mh_spool_clear(&output->runs);
  output->open_run = 0;
}

static int read_run_length(const mh_output *output, size_t run, size_t *length) {
  if (run < closed_runs(output))
    return mh_spool_read(&output->runs, run * sizeof *length, length, sizeof *length);
  *length = output->open_run;
  return 0;
}

static int read_merged(const mh_output *output, mh_cursor *cursor, size_t offset, char *into,
                       size_t size) {
  if (offset < cursor->before[MH_STDOUT] + cursor->before[MH_STDERR]) *cursor = (mh_cursor){0};
  for (size_t done = 0; done < size;) {
    size_t length;
    int error = read_run_length(output, cursor->run, &length);
    if (error) return error;
    mh_channel channel = cursor->run % 2;
    size_t within = offset + done - cursor->before[MH_STDOUT] - cursor->before[MH_STDERR];
    if (within >= length) {
      cursor->before[channel] += length;
      cursor->run++;
      continue;
    }
    size_t part = length - within < size - done ? length - within : size - done;
    error =
        mh_spool_read(&output->bytes[channel], cursor->before[channel] + within, into + done, part);
    if (error) return error;
    done += part;
  }
  return 0;
}

static int raise_failure(lua_State *L, int error) {
  mh_spill_push_failure(L, error);
  return lua_error(L);
}

void mh_output_push_range(lua_State *L, const mh_output *output, mh_part part, mh_cursor *cursor,
                          size_t offset, size_t size) {
  luaL_Buffer text;
  char *into = luaL_buffinitsize(L, &text, size);
  int error = part == MH_PART_MERGED ? read_merged(output, cursor, offset, into, size)
                                     : mh_spool_read(&output->bytes[part], offset, into, size);
  if (error) raise_failure(L, error);
  luaL_pushresultsize(&text, size);
}

void mh_output_push(lua_State *L, const mh_output *output, mh_part part) {
  size_t size = mh_output_size(output, part);
  const mh_buffer *memory = &output->bytes[part == MH_PART_STDERR].memory;
  if (memory->size == size) /* It is all there, so it need not be gathered first. */
    lua_pushlstring(L, mh_buffer_bytes(memory), size);
  else
    mh_output_push_range(L, output, part, &(mh_cursor){0}, 0, size);
}

mh_part mh_output_check_part(lua_State *L, int index) {
  static const char *const names[] = {"stdout", "stderr", "merged", NULL};
  return luaL_checkoption(L, index, NULL, names);
}

static mh_output *check_output(lua_State *L) { return luaL_checkudata(L, 1, MH_OUTPUT); }

static int push_part(lua_State *L, mh_part part) {
  mh_output_push(L, check_output(L), part);
  return 1;
}

static int output_stdout(lua_State *L) { return push_part(L, MH_PART_STDOUT); }
static int output_stderr(lua_State *L) { return push_part(L, MH_PART_STDERR); }
static int output_merged(lua_State *L) { return push_part(L, MH_PART_MERGED); }

static int output_append(lua_State *L) {
  static const char *const names[] = {"stdout", "stderr", NULL};
  size_t size;
  const char *bytes = luaL_checklstring(L, 3, &size);
  mh_channel channel = luaL_checkoption(L, 2, NULL, names);
  int error = mh_output_append(check_output(L), channel, bytes, size, false);
  if (error) return raise_failure(L, error);
  lua_settop(L, 1);
  return 1;
}

static int output_size(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)mh_output_size(check_output(L), MH_PART_MERGED));
  return 1;
}

static int output_clear(lua_State *L) {
  mh_output_clear(check_output(L));
  return 0;
}

mh_output *mh_output_new(lua_State *L) {
  static const luaL_Reg metamethods[] = {
      {"__gc", output_clear}, {"__len", output_size}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"stdout", output_stdout}, {"stderr", output_stderr},
                                     {"merged", output_merged}, {"append", output_append},
                                     {"clear", output_clear},   {NULL, NULL}};
  static const mh_class type = {MH_OUTPUT, metamethods, methods};
  mh_spill *spill = mh_spill_of(L);
  mh_output *output = mh_object_new(L, &type, sizeof *output, 0);
  mh_output_init(output, spill);
  return output;
}
