#include "codec/data.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool same_lists(lua_State *L, int first, int second) {
  lua_Integer count = (lua_Integer)lua_rawlen(L, first);
  bool same = count == (lua_Integer)lua_rawlen(L, second);
  for (lua_Integer i = 1; same && i <= count; i++) {
    lua_rawgeti(L, first, i);
    lua_rawgeti(L, second, i);
    same = lua_rawequal(L, -1, -2);
    lua_pop(L, 2);
  }
  return same;
}

void mh_data_order(lua_State *L, int shapes) {
  int keys = lua_gettop(L), shape = keys + 2;
  /* One shape is remembered for each last key, which serves lists of like records. */
  if (lua_rawgeti(L, keys, (lua_Integer)lua_rawlen(L, keys)) == LUA_TNIL) {
    lua_pop(L, 1);
    lua_pushboolean(L, false);
  }
  lua_pushvalue(L, -1);
  bool known = lua_rawget(L, shapes) == LUA_TTABLE && lua_getfield(L, shape, "__order") &&
               same_lists(L, keys, shape + 1);
  lua_settop(L, known ? shape : shape - 1);
  if (!known) {
    lua_createtable(L, 0, 1);
    lua_pushvalue(L, keys);
    lua_setfield(L, shape, "__order");
    lua_pushvalue(L, keys + 1);
    lua_pushvalue(L, shape);
    lua_rawset(L, shapes);
  }
  lua_setmetatable(L, keys - 1);
  lua_settop(L, keys - 1);
}

static lua_Integer count_keys(lua_State *L, int index) {
  lua_Integer count = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) count++;
  return count;
}

static bool is_sequence(lua_State *L, int index) {
  lua_Integer length = (lua_Integer)lua_rawlen(L, index), count = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1), count++) {
    lua_Integer key = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
    if (key < 1 || key > length) return lua_pop(L, 2), false;
  }
  return count == length;
}

bool mh_data_is_array(lua_State *L, int index) {
  index = lua_absindex(L, index);
  if (!lua_istable(L, index)) return false;
  if (luaL_getmetafield(L, index, "__order") != LUA_TNIL) return lua_pop(L, 1), false;
  if (luaL_getmetafield(L, index, "__array") != LUA_TNIL) return lua_pop(L, 1), true;
  return lua_rawlen(L, index) > 0 && is_sequence(L, index);
}

lua_Integer mh_data_length(lua_State *L, int index) {
  if (!is_sequence(L, lua_absindex(L, index)))
    luaL_error(L, "cannot encode an array that has gaps or named keys; use null for a gap");
  return (lua_Integer)lua_rawlen(L, index);
}

typedef struct {
  int type;
  lua_Number number;
  const char *text;
  size_t size;
  lua_Integer position;
} sort_key;

static int compare_keys(const void *left, const void *right) {
  const sort_key *a = left, *b = right;
  if (a->type != b->type) return a->type - b->type;
  if (a->type != LUA_TSTRING) return (a->number > b->number) - (a->number < b->number);
  int order = memcmp(a->text, b->text, a->size < b->size ? a->size : b->size);
  return order ? order : (a->size > b->size) - (a->size < b->size);
}

/* Adds to the list at the top those keys of the table that are not among its first `listed`. */
static void add_other_keys(lua_State *L, int table, lua_Integer listed, lua_Integer total) {
  int list = lua_gettop(L), seen = list + 1, others = list + 2;
  lua_createtable(L, 0, (int)listed);
  for (lua_Integer i = 1; i <= listed; i++) {
    lua_rawgeti(L, list, i);
    lua_pushboolean(L, true);
    lua_rawset(L, seen);
  }
  lua_createtable(L, (int)(total - listed), 0);
  sort_key *keys = lua_newuserdatauv(L, (size_t)total * sizeof *keys, 0);
  lua_Integer count = 0;
  for (lua_pushnil(L); count < total && lua_next(L, table); lua_pop(L, 2)) {
    lua_pushvalue(L, -2);
    if (lua_rawget(L, seen) != LUA_TNIL) continue;
    sort_key *key = &keys[count++];
    *key = (sort_key){.type = lua_type(L, -3), .position = count};
    if (key->type == LUA_TSTRING)
      key->text = lua_tolstring(L, -3, &key->size);
    else
      key->number = key->type == LUA_TNUMBER ? lua_tonumber(L, -3) : lua_toboolean(L, -3);
    lua_pushvalue(L, -3);
    lua_rawseti(L, others, count);
  }
  qsort(keys, (size_t)count, sizeof *keys, compare_keys);
  for (lua_Integer i = 0; i < count; i++) {
    lua_rawgeti(L, others, keys[i].position);
    lua_rawseti(L, list, listed + i + 1);
  }
  lua_settop(L, list);
}

lua_Integer mh_data_push_keys(lua_State *L, int index) {
  index = lua_absindex(L, index);
  lua_Integer total = count_keys(L, index), listed = 0;
  lua_createtable(L, (int)total, 0);
  int list = lua_gettop(L);
  if (luaL_getmetafield(L, index, "__order") == LUA_TTABLE) {
    for (lua_Integer i = 1; lua_rawgeti(L, list + 1, i) != LUA_TNIL; i++) {
      lua_pushvalue(L, -1);
      bool present = lua_rawget(L, index) != LUA_TNIL;
      lua_pop(L, 1);
      if (present) lua_rawseti(L, list, ++listed);
      lua_settop(L, list + 1);
    }
  }
  lua_settop(L, list);
  if (listed < total) add_other_keys(L, index, listed, total);
  return (lua_Integer)lua_rawlen(L, list);
}

int mh_data_resolve(lua_State *L, int depth) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  int type = lua_type(L, -1);
  while (depth <= MH_DATA_DEPTH && (type == LUA_TTABLE || type == LUA_TUSERDATA) &&
         luaL_callmeta(L, -1, "__data")) {
    lua_remove(L, -2);
    type = lua_type(L, -1);
    depth++;
  }
  if (depth > MH_DATA_DEPTH)
    luaL_error(L, "cannot encode a table that holds itself or is over %d deep", MH_DATA_DEPTH);
  if (type == LUA_TLIGHTUSERDATA && !lua_touserdata(L, -1)) return LUA_TNIL;
  if (type == LUA_TFUNCTION || type == LUA_TTHREAD || lua_isuserdata(L, -1))
    luaL_error(L, "cannot encode a %s", lua_typename(L, type));
  return type;
}

size_t mh_data_format_number(lua_State *L, int index, char text[MH_NUMBER_SIZE]) {
  if (lua_isinteger(L, index))
    return (size_t)snprintf(text, MH_NUMBER_SIZE, LUA_INTEGER_FMT, lua_tointeger(L, index));
  double number = lua_tonumber(L, index);
  size_t size = 0;
  for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
    size = (size_t)snprintf(text, MH_NUMBER_SIZE, "%.*g", digits, number);
    if (strtod(text, NULL) == number) break;
  }
  /* The point keeps it a float, and YAML needs one before an exponent too. */
  size_t whole = strspn(text, "-0123456789");
  if (text[whole] && text[whole] != 'e') return text[whole] = '.', size;
  memmove(text + whole + 2, text + whole, size - whole + 1);
  text[whole] = '.';
  text[whole + 1] = '0';
  return size + 2;
}

int mh_data_option(lua_State *L, int opts, const char *name) {
  if (!lua_isnil(L, opts)) return luaL_checktype(L, opts, LUA_TTABLE), lua_getfield(L, opts, name);
  lua_pushnil(L);
  return LUA_TNIL;
}

int mh_data_failure(lua_State *L, int opts, int line, const char *cause) {
  const char *name = mh_data_option(L, opts, "name") == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
  lua_pushnil(L);
  if (name)
    lua_pushfstring(L, "%s:%d: %s", name, line, cause);
  else
    lua_pushfstring(L, "line %d: %s", line, cause);
  lua_pushinteger(L, line);
  lua_pushstring(L, cause);
  return 4;
}
