#include "result/value.h"

#include "result/long_text.h"
#include "result/slots.h"
#include "support/class.h"

/* Gives the table at the top the order in which its keys are written as JSON, and marks them as our
 * own words, which are never masked. */
static void order_keys(lua_State *L, const char *name, const char *const keys[]) {
  if (luaL_newmetatable(L, name)) {
    lua_newtable(L);
    for (int i = 0; keys[i]; i++) {
      lua_pushstring(L, keys[i]);
      lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "__order");
    lua_pushboolean(L, true);
    lua_setfield(L, -2, "__own_keys");
  }
  lua_setmetatable(L, -2);
}

/* Pushes a part of the output of a Result that has some. */
typedef void part_reader(lua_State *L, int self, mh_part part);

static void push_whole(lua_State *L, int self, mh_part part) {
  mh_output_push(L, output_of(L, self), part);
  conceal(L, self);
}

void mh_result_push_printed(lua_State *L, int self, mh_part part) {
  bool is_sensitive = lua_getiuservalue(L, self, CONCEAL) != LUA_TNIL;
  lua_pop(L, 1);
  if (is_sensitive || !output_of(L, self)) {
    lua_pushliteral(L, "");
    conceal(L, self);
    return;
  }
  lua_getiuservalue(L, self, OUTPUT);
  mh_long_text_push(L, -1, part);
  lua_remove(L, -2);
}

static void push_process_value(lua_State *L, int self, part_reader *push_part) {
  static const char *const keys[] = {"stdout",    "stderr", "merged_output",
                                     "exit_code", "_error", NULL};
  lua_createtable(L, 0, 5);
  order_keys(L, "moonherd.ProcessValue", keys);
  for (mh_part part = MH_PART_STDOUT; part <= MH_PART_STDERR; part++) {
    push_part(L, self, part);
    lua_setfield(L, -2, keys[part]);
  }
  if (mh_output_size(output_of(L, self), MH_PART_STDERR) == 0)
    lua_getfield(L, -1, "stdout");
  else
    push_part(L, self, MH_PART_MERGED);
  lua_setfield(L, -2, "merged_output");
  lua_getiuservalue(L, self, EXIT_CODE);
  lua_setfield(L, -2, "exit_code");
}

/* Pushes a copy of the table at `index`, with its metatable. */
static void push_copy(lua_State *L, int index) {
  index = lua_absindex(L, index);
  lua_newtable(L);
  for (lua_pushnil(L); lua_next(L, index); lua_rawset(L, -4)) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
  }
  if (lua_getmetatable(L, index)) lua_setmetatable(L, -2);
}

/* A given value may have a LongText as its `_output`, which a plan must get as a string. */
static void spell_out_message(lua_State *L) {
  bool is_long = lua_getfield(L, -1, "_output") && luaL_testudata(L, -1, MH_LONG_TEXT);
  if (!is_long) return lua_pop(L, 1);
  mh_long_text_spell_out(L);
  push_copy(L, -2);
  lua_replace(L, -3);
  lua_setfield(L, -2, "_output");
}

static void push_value(lua_State *L, int self, part_reader *push_part) {
  if (lua_getiuservalue(L, self, VALUE) != LUA_TNIL) return;
  lua_pop(L, 1);
  if (lua_getiuservalue(L, self, GIVEN) == LUA_TNIL) {
    lua_pop(L, 1);
    if (output_of(L, self))
      push_process_value(L, self, push_part);
    else
      lua_newtable(L);
  }
  lua_getiuservalue(L, self, ERROR);
  lua_setfield(L, -2, "_error");
  if (push_part != push_whole) return;
  spell_out_message(L);
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, self, VALUE);
}

static void push_data(lua_State *L, int index, part_reader *push_part) {
  static const char *const keys[] = {"target", "action",  "object", "status",
                                     "value",  "skipped", NULL};
  int self = lua_absindex(L, index);
  const mh_result *result = lua_touserdata(L, self);
  lua_createtable(L, 0, 5);
  order_keys(L, "moonherd.ResultData", keys);
  target_name(L, self);
  lua_setfield(L, -2, "target");
  lua_getiuservalue(L, self, ACTION);
  lua_setfield(L, -2, "action");
  if (lua_getiuservalue(L, self, OBJECT) == LUA_TNIL) {
    lua_pop(L, 1);
    lua_pushlightuserdata(L, NULL); /* JSON's null. */
  }
  lua_setfield(L, -2, "object");
  lua_pushstring(L, status_of(result));
  lua_setfield(L, -2, "status");
  push_value(L, self, push_part);
  lua_setfield(L, -2, "value");
  if (!result->skipped) return;
  lua_pushboolean(L, true);
  lua_setfield(L, -2, "skipped");
}

void mh_result_push_data(lua_State *L, int index) { push_data(L, index, push_whole); }

void mh_result_push_lazy_data(lua_State *L, int index) {
  push_data(L, index, mh_result_push_printed);
}

void mh_result_push_value(lua_State *L, int self) { push_value(L, self, push_whole); }
