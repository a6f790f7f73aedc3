#include "threads/copy.h"

#include <lauxlib.h>
#include <string.h>

enum { MAX_DEPTH = 100 };
enum { NIL, NO, YES, INTEGER, FLOAT, STRING, NULL_POINTER, TABLE, TABLE_END };

static void put(lua_State *L, mh_buffer *out, const void *bytes, size_t size) {
  if (!mh_buffer_append(out, bytes, size)) luaL_error(L, "out of memory");
}

static void put_kind(lua_State *L, mh_buffer *out, char kind) { put(L, out, &kind, 1); }

static void put_value(lua_State *L, int index, mh_buffer *out, int depth) {
  int type = lua_type(L, index);
  if (type == LUA_TNIL) {
    put_kind(L, out, NIL);
  } else if (type == LUA_TBOOLEAN) {
    put_kind(L, out, lua_toboolean(L, index) ? YES : NO);
  } else if (lua_isinteger(L, index)) {
    put_kind(L, out, INTEGER);
    put(L, out, &(lua_Integer){lua_tointeger(L, index)}, sizeof(lua_Integer));
  } else if (type == LUA_TNUMBER) {
    put_kind(L, out, FLOAT);
    put(L, out, &(lua_Number){lua_tonumber(L, index)}, sizeof(lua_Number));
  } else if (type == LUA_TSTRING) {
    size_t size;
    const char *text = lua_tolstring(L, index, &size);
    put_kind(L, out, STRING);
    put(L, out, &size, sizeof size);
    put(L, out, text, size);
  } else if (type == LUA_TLIGHTUSERDATA && !lua_touserdata(L, index)) {
    put_kind(L, out, NULL_POINTER);
  } else if (type == LUA_TTABLE && luaL_getmetafield(L, index, "__index") == LUA_TNIL) {
    if (depth == MAX_DEPTH)
      luaL_error(L, "a table holds itself, or is nested more than %d deep", MAX_DEPTH);
    luaL_checkstack(L, 3, NULL);
    put_kind(L, out, TABLE);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
      put_value(L, lua_gettop(L) - 1, out, depth + 1);
      put_value(L, lua_gettop(L), out, depth + 1);
    }
    put_kind(L, out, TABLE_END);
  } else {
    bool named = luaL_getmetafield(L, index, "__name") == LUA_TSTRING;
    const char *kind = type == LUA_TTABLE ? "table with methods" : lua_typename(L, type);
    luaL_error(L, "only plain data can pass between threads, not a %s",
               named ? lua_tostring(L, -1) : kind);
  }
}

void mh_copy_out(lua_State *L, int first, mh_buffer *bytes) {
  for (int index = first, top = lua_gettop(L); index <= top; index++) put_value(L, index, bytes, 0);
}

static const char *get(const char *at, void *value, size_t size) {
  memcpy(value, at, size);
  return at + size;
}

static const char *get_value(lua_State *L, const char *at) {
  luaL_checkstack(L, 3, NULL);
  char kind = *at++;
  lua_Integer integer;
  lua_Number number;
  size_t size;
  switch (kind) {
  case NO:
  case YES:
    lua_pushboolean(L, kind == YES);
    return at;
  case INTEGER:
    at = get(at, &integer, sizeof integer);
    lua_pushinteger(L, integer);
    return at;
  case FLOAT:
    at = get(at, &number, sizeof number);
    lua_pushnumber(L, number);
    return at;
  case STRING:
    at = get(at, &size, sizeof size);
    lua_pushlstring(L, at, size);
    return at + size;
  case NULL_POINTER:
    lua_pushlightuserdata(L, NULL);
    return at;
  case TABLE:
    for (lua_newtable(L); *at != TABLE_END; lua_rawset(L, -3)) at = get_value(L, get_value(L, at));
    return at + 1;
  default:
    lua_pushnil(L);
    return at;
  }
}

int mh_copy_in(lua_State *L, const mh_buffer *bytes) {
  int count = 0;
  const char *at = mh_buffer_bytes(bytes);
  for (const char *end = at + bytes->size; at < end; count++) at = get_value(L, at);
  return count;
}
