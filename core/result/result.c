/* moonherd.core.result. Output stays in C until a field asks for it. */
#include "result/result.h"

#include <ctype.h>
#include <string.h>

#include "result/long_text.h"
#include "result/slots.h"
#include "result/value.h"
#include "support/class.h"

/* What the job printed; nothing if it never ran. A skipped one has no truthful answer. */
static const mh_output *check_output(lua_State *L) {
  static const mh_output nothing;
  if (((mh_result *)lua_touserdata(L, 1))->skipped) {
    const char *name = target_name(L, 1);
    mh_require(L, "moonherd.base.errors");
    lua_getfield(L, -1, "raise");
    lua_pushliteral(L, "moonherd/skipped-output");
    lua_pushfstring(L,
                    "This result has no output, because the dry run skipped it on %s. Check "
                    "result.skipped, or mark the action read_only if it changes nothing",
                    name);
    lua_call(L, 2, 0);
  }
  const mh_output *output = output_of(L, 1);
  return output ? output : &nothing;
}

static int get_part(lua_State *L, mh_part part) {
  mh_output_push(L, check_output(L), part);
  return conceal(L, 1);
}

static int get_stdout(lua_State *L) { return get_part(L, MH_PART_STDOUT); }
static int get_stderr(lua_State *L) { return get_part(L, MH_PART_STDERR); }
static int get_merged_output(lua_State *L) { return get_part(L, MH_PART_MERGED); }

/* Pushes stdout. Returns its start, and sets `end`. */
static const char *push_stdout(lua_State *L, const char **end) {
  mh_output_push(L, check_output(L), MH_PART_STDOUT);
  size_t size;
  const char *start = lua_tolstring(L, -1, &size);
  *end = start + size;
  return start;
}

static int get_text(lua_State *L) {
  const char *end;
  const char *start = push_stdout(L, &end);
  while (start < end && isspace((unsigned char)*start)) start++;
  while (start < end && isspace((unsigned char)end[-1])) end--;
  lua_pushlstring(L, start, (size_t)(end - start));
  return conceal(L, 1);
}

static int get_lines(lua_State *L) {
  const char *end;
  const char *at = push_stdout(L, &end);
  lua_newtable(L);
  for (lua_Integer count = 1; at < end; count++) {
    const char *newline = memchr(at, '\n', (size_t)(end - at));
    const char *stop = !newline ? end : newline > at && newline[-1] == '\r' ? newline - 1 : newline;
    lua_pushlstring(L, at, (size_t)(stop - at));
    lua_rawseti(L, -2, count);
    at = newline ? newline + 1 : end;
  }
  return conceal(L, 1);
}

static int get_json(lua_State *L) {
  mh_require(L, "moonherd.core.json");
  lua_getfield(L, -1, "decode");
  mh_output_push(L, check_output(L), MH_PART_STDOUT);
  lua_call(L, 1, 2);
  if (!lua_isnil(L, -2)) return lua_pop(L, 1), conceal(L, 1);
  /* The parser's message quotes the text. */
  const char *why = luaL_tolstring(L, -1, NULL);
  if (lua_getiuservalue(L, 1, CONCEAL) != LUA_TNIL) why = "it is sensitive, so it is not shown";
  return luaL_error(L, "the output of %s is not JSON: %s", target_name(L, 1), why);
}

static int get_exit_code(lua_State *L) {
  check_output(L);
  lua_getiuservalue(L, 1, EXIT_CODE);
  return 1;
}

static int get_value(lua_State *L) { return mh_result_push_value(L, 1), 1; }

static int given_field(lua_State *L, const char *key) {
  if (lua_getiuservalue(L, 1, GIVEN) != LUA_TNIL) lua_getfield(L, -1, key);
  mh_long_text_spell_out(L);
  return 1;
}

static int get_message(lua_State *L) { return given_field(L, "_output"); }
static int get_sensitive(lua_State *L) { return given_field(L, "_sensitive"); }
static int get_target(lua_State *L) { return lua_getiuservalue(L, 1, TARGET), 1; }
static int get_action(lua_State *L) { return lua_getiuservalue(L, 1, ACTION), 1; }
static int get_object(lua_State *L) { return lua_getiuservalue(L, 1, OBJECT), 1; }
static int get_error(lua_State *L) { return lua_getiuservalue(L, 1, ERROR), 1; }

static mh_result *check_result(lua_State *L) { return luaL_checkudata(L, 1, MH_RESULT); }
/* For the fields, which only `result_index` reaches. */
static const mh_result *checked(lua_State *L) { return lua_touserdata(L, 1); }
static int get_ok(lua_State *L) { return lua_pushboolean(L, checked(L)->ok), 1; }
static int get_skipped(lua_State *L) { return lua_pushboolean(L, checked(L)->skipped), 1; }
static int get_status(lua_State *L) { return lua_pushstring(L, status_of(checked(L))), 1; }

static int result_lazy_data(lua_State *L) {
  check_result(L);
  mh_result_push_lazy_data(L, 1);
  return 1;
}

/* printed(result or output, part) */
static int printed(lua_State *L) {
  mh_part part = mh_output_check_part(L, 2);
  if (luaL_testudata(L, 1, MH_RESULT))
    mh_result_push_printed(L, 1, part);
  else
    mh_long_text_push(L, 1, part);
  return 1;
}

static int result_to_data(lua_State *L) {
  check_result(L);
  mh_result_push_data(L, 1);
  return 1;
}

static int get_to_data(lua_State *L) { return lua_pushcfunction(L, result_to_data), 1; }

static const luaL_Reg FIELDS[] = {{"ok", get_ok},
                                  {"target", get_target},
                                  {"error", get_error},
                                  {"stdout", get_stdout},
                                  {"stderr", get_stderr},
                                  {"text", get_text},
                                  {"exit_code", get_exit_code},
                                  {"value", get_value},
                                  {"skipped", get_skipped},
                                  {"status", get_status},
                                  {"action", get_action},
                                  {"object", get_object},
                                  {"lines", get_lines},
                                  {"json", get_json},
                                  {"merged_output", get_merged_output},
                                  {"message", get_message},
                                  {"sensitive", get_sensitive},
                                  {"to_data", get_to_data},
                                  {NULL, NULL}};

/* A name that is no field of ours is a key of the value, such as a task's. */
static int result_index(lua_State *L) {
  check_result(L);
  if (lua_type(L, 2) != LUA_TSTRING) return 0;
  const char *key = lua_tostring(L, 2);
  for (const luaL_Reg *field = FIELDS; field->name; field++)
    if (*field->name == *key && !strcmp(field->name, key)) return field->func(L);
  return strcmp(key, "_error") ? given_field(L, key) : get_error(L);
}

static int result_tostring(lua_State *L) {
  const mh_result *result = check_result(L);
  const char *name = target_name(L, 1);
  if (result->ok) return lua_pushfstring(L, "%s: %s", name, result->skipped ? "skipped" : "ok"), 1;
  lua_getiuservalue(L, 1, ERROR);
  lua_getfield(L, -1, "msg");
  lua_pushfstring(L, "%s: %s", name, luaL_tolstring(L, -1, NULL));
  return 1;
}

/* new(target, outcome, action, object, conceal) */
static int result_new(lua_State *L) {
  enum { OUTCOME = 2, SELF = 6 };
  static const luaL_Reg metamethods[] = {{"__index", result_index},
                                         {"__tostring", result_tostring},
                                         {"__data", result_to_data},
                                         {"__lazy_data", result_lazy_data},
                                         {NULL, NULL}};
  static const mh_class type = {MH_RESULT, metamethods, NULL};
  luaL_checktype(L, 1, LUA_TTABLE);
  luaL_checktype(L, OUTCOME, LUA_TTABLE);
  lua_settop(L, SELF - 1);
  mh_result *result = mh_object_new(L, &type, sizeof *result, VALUE);
  for (int slot = TARGET; slot <= CONCEAL; slot++) {
    lua_pushvalue(L, slot == TARGET ? 1 : slot + 1);
    lua_setiuservalue(L, SELF, slot);
  }
  result->ok = lua_getfield(L, OUTCOME, "error") == LUA_TNIL;
  lua_setiuservalue(L, SELF, ERROR);
  lua_getfield(L, OUTCOME, "exit_code");
  lua_setiuservalue(L, SELF, EXIT_CODE);
  luaL_argcheck(L, !lua_getfield(L, OUTCOME, "output") || luaL_testudata(L, -1, MH_OUTPUT), OUTCOME,
                "a result's output is an Output");
  lua_setiuservalue(L, SELF, OUTPUT);
  luaL_argcheck(L, !lua_getfield(L, OUTCOME, "value") || lua_istable(L, -1), OUTCOME,
                "a result's value is a table");
  lua_setiuservalue(L, SELF, GIVEN);
  lua_getfield(L, OUTCOME, "skipped");
  result->skipped = lua_toboolean(L, -1);
  lua_settop(L, SELF);
  return 1;
}

static int output_new(lua_State *L) { return mh_output_new(L), 1; }
static int is_result(lua_State *L) {
  return lua_pushboolean(L, !!luaL_testudata(L, 1, MH_RESULT)), 1;
}
static int is_set(lua_State *L) {
  return lua_pushboolean(L, !!luaL_testudata(L, 1, MH_RESULT_SET)), 1;
}

static int is_long_text(lua_State *L) {
  return lua_pushboolean(L, !!luaL_testudata(L, 1, MH_LONG_TEXT)), 1;
}

MH_EXPORT int luaopen_moonherd_core_result(lua_State *L) {
  static const luaL_Reg functions[] = {{"new", result_new},
                                       {"set", mh_result_set_new},
                                       {"output", output_new},
                                       {"is_result", is_result},
                                       {"is_set", is_set},
                                       {"is_long_text", is_long_text},
                                       {"printed", printed},
                                       {"lazy_data", result_lazy_data},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
