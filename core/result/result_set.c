#include <string.h>

#include "result/result.h"
#include "support/class.h"

enum { RESULTS = 1, BY_NAME, ON_READ }; /* The uservalues. The first `find` makes BY_NAME. */

typedef struct {
  lua_Integer count, failures;
} result_set;

static result_set *peek_set(lua_State *L) { return luaL_checkudata(L, 1, MH_RESULT_SET); }

/* For whatever tells which targets are in the set. The first such use calls its `on_read`. */
static result_set *check_set(lua_State *L) {
  result_set *set = peek_set(L);
  if (lua_getiuservalue(L, 1, ON_READ) == LUA_TNIL) {
    lua_pop(L, 1);
    return set;
  }
  lua_pushnil(L);
  lua_setiuservalue(L, 1, ON_READ);
  lua_call(L, 0, 0);
  return set;
}

static bool is_ok(lua_State *L, int index) { return ((mh_result *)lua_touserdata(L, index))->ok; }

static void push_result(lua_State *L, lua_Integer position) {
  lua_getiuservalue(L, 1, RESULTS);
  lua_rawgeti(L, -1, position);
  lua_remove(L, -2);
}

static void append(lua_State *L, int list) {
  lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
}

static void list_to_set(lua_State *L) {
  lua_pushcfunction(L, mh_result_set_new);
  lua_insert(L, -2);
  lua_call(L, 1, 1);
}

/* Pushes a list of what `convert` makes of each Result. It gets the Result at the top of the
 * stack and leaves its answer there; nil is left out. */
static int push_list(lua_State *L, void (*convert)(lua_State *L)) {
  lua_Integer count = check_set(L)->count;
  lua_createtable(L, (int)count, 0);
  int list = lua_gettop(L);
  for (lua_Integer i = 1; i <= count; i++) {
    push_result(L, i);
    convert(L);
    if (!lua_isnil(L, -1)) append(L, list);
    lua_settop(L, list);
  }
  return 1;
}

/* An empty list must still be written as a JSON array. */
static int as_array(lua_State *L) {
  if (lua_rawlen(L, -1) > 0) return 1;
  mh_require(L, "moonherd.core.json");
  lua_getfield(L, -1, "array");
  lua_call(L, 0, 1);
  return 1;
}

static void itself(lua_State *L) { (void)L; }
static void its_data(lua_State *L) { mh_result_push_data(L, -1); }
static void its_target(lua_State *L) { lua_getfield(L, -1, "target"); }

static void its_name(lua_State *L) {
  its_target(L);
  lua_getfield(L, -1, "safe_name");
}

static void if_ok(lua_State *L) {
  if (!is_ok(L, -1)) lua_pushnil(L);
}

static void if_failed(lua_State *L) {
  if (is_ok(L, -1)) lua_pushnil(L);
}

/* Pushes what the method's function says of the Result at the top. */
static void ask(lua_State *L) {
  lua_pushvalue(L, 2);
  lua_pushvalue(L, -2);
  lua_call(L, 1, 1);
}

static void if_chosen(lua_State *L) {
  ask(L);
  if (lua_toboolean(L, -1))
    lua_pop(L, 1);
  else
    lua_pushnil(L);
}

static int get_results(lua_State *L) { return push_list(L, itself), as_array(L); }
static int get_targets(lua_State *L) { return push_list(L, its_target), as_array(L); }
static int get_names(lua_State *L) { return push_list(L, its_name), as_array(L); }
static int set_to_data(lua_State *L) { return push_list(L, its_data), as_array(L); }
static int get_ok_set(lua_State *L) { return push_list(L, if_ok), list_to_set(L), 1; }
static int get_error_set(lua_State *L) { return push_list(L, if_failed), list_to_set(L), 1; }
static int get_count(lua_State *L) { return lua_pushinteger(L, check_set(L)->count), 1; }
static int get_empty(lua_State *L) { return lua_pushboolean(L, check_set(L)->count == 0), 1; }
static int get_ok(lua_State *L) { return lua_pushboolean(L, peek_set(L)->failures == 0), 1; }
static int get_first(lua_State *L) { return check_set(L), push_result(L, 1), 1; }

static int set_filter(lua_State *L) {
  luaL_checktype(L, 2, LUA_TFUNCTION);
  push_list(L, if_chosen);
  list_to_set(L);
  return 1;
}

static int set_group_by(lua_State *L) {
  enum { GROUPS = 3, RESULT, KEY, MEMBERS };
  lua_Integer count = check_set(L)->count;
  luaL_checktype(L, 2, LUA_TFUNCTION);
  lua_settop(L, 2);
  lua_newtable(L);
  for (lua_Integer i = 1; i <= count; i++, lua_settop(L, GROUPS)) {
    push_result(L, i);
    ask(L);
    if (lua_isnil(L, KEY)) continue;
    lua_pushvalue(L, KEY);
    if (lua_rawget(L, GROUPS) == LUA_TNIL) {
      lua_newtable(L);
      lua_replace(L, MEMBERS);
    }
    lua_pushvalue(L, RESULT);
    append(L, MEMBERS);
    lua_rawset(L, GROUPS);
  }
  for (lua_pushnil(L); lua_next(L, GROUPS);) {
    list_to_set(L);
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
    lua_rawset(L, GROUPS);
  }
  return 1;
}

static void push_by_name(lua_State *L) {
  static const char *const names[] = {"safe_name", "name"};
  if (lua_getiuservalue(L, 1, BY_NAME) != LUA_TNIL) return;
  lua_newtable(L);
  int by_name = lua_gettop(L);
  for (lua_Integer i = check_set(L)->count; i >= 1; i--, lua_settop(L, by_name)) {
    push_result(L, i);
    its_target(L);
    for (size_t n = 0; n < 2; n++) {
      lua_getfield(L, by_name + 2, names[n]);
      lua_pushvalue(L, by_name + 1);
      lua_rawset(L, by_name);
    }
  }
  lua_pushvalue(L, by_name);
  lua_setiuservalue(L, 1, BY_NAME);
}

static int set_find(lua_State *L) {
  check_set(L);
  lua_settop(L, 2);
  if (lua_istable(L, 2)) {
    lua_getfield(L, 2, "name");
    lua_replace(L, 2);
  }
  const char *name = luaL_checkstring(L, 2);
  push_by_name(L);
  lua_getfield(L, -1, name);
  return 1;
}

static const luaL_Reg FIELDS[] = {{"ok", get_ok},
                                  {"count", get_count},
                                  {"error_set", get_error_set},
                                  {"ok_set", get_ok_set},
                                  {"empty", get_empty},
                                  {"first", get_first},
                                  {"names", get_names},
                                  {"targets", get_targets},
                                  {"results", get_results},
                                  {NULL, NULL}};

static const luaL_Reg METHODS[] = {{"find", set_find},
                                   {"filter_set", set_filter},
                                   {"group_by", set_group_by},
                                   {"to_data", set_to_data},
                                   {NULL, NULL}};

static int set_index(lua_State *L) {
  peek_set(L);
  if (lua_type(L, 2) == LUA_TNUMBER) {
    check_set(L);
    push_result(L, lua_tointeger(L, 2));
    return 1;
  }
  const char *key = luaL_checkstring(L, 2);
  for (const luaL_Reg *field = FIELDS; field->name; field++)
    if (!strcmp(field->name, key)) return field->func(L);
  for (const luaL_Reg *method = METHODS; method->name; method++)
    if (!strcmp(method->name, key)) return lua_pushcfunction(L, method->func), 1;
  /* A silent nil would let `set.exit_code ~= 0` decide what happens to a fleet. */
  return luaL_error(L,
                    "a ResultSet has no field '%s'; it holds one Result per target, as in "
                    "set[1].%s or set:find(name).%s",
                    key, key, key);
}

static int set_next(lua_State *L) {
  lua_Integer position = luaL_checkinteger(L, 2) + 1;
  if (position > check_set(L)->count) return 0;
  lua_pushinteger(L, position);
  push_result(L, position);
  return 2;
}

static int set_pairs(lua_State *L) {
  lua_pushcfunction(L, set_next);
  lua_pushvalue(L, 1);
  lua_pushinteger(L, 0);
  return 3;
}

static int set_tostring(lua_State *L) {
  const result_set *set = check_set(L);
  lua_pushfstring(L, "ResultSet: %I ok, %I failed", set->count - set->failures, set->failures);
  return 1;
}

int mh_result_set_new(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__index", set_index},
                                         {"__len", get_count},
                                         {"__pairs", set_pairs},
                                         {"__tostring", set_tostring},
                                         {"__data", set_to_data},
                                         {"__lazy_data", get_results},
                                         {NULL, NULL}};
  static const mh_class type = {MH_RESULT_SET, metamethods, NULL};
  luaL_checktype(L, 1, LUA_TTABLE);
  lua_Integer count = (lua_Integer)lua_rawlen(L, 1);
  lua_settop(L, 2);
  result_set *set = mh_object_new(L, &type, sizeof *set, ON_READ);
  lua_pushvalue(L, 2);
  lua_setiuservalue(L, -2, ON_READ);
  lua_createtable(L, (int)count, 0);
  for (lua_Integer i = 1; i <= count; i++) {
    lua_rawgeti(L, 1, i);
    luaL_argcheck(L, luaL_testudata(L, -1, MH_RESULT), 1, "expected a list of Results");
    set->failures += !is_ok(L, -1);
    lua_rawseti(L, -2, i);
  }
  set->count = count;
  lua_setiuservalue(L, -2, RESULTS);
  return 1;
}
