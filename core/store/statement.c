#include "store/statement.h"

#include <lauxlib.h>

int mh_statement_count(lua_State *L) {
  luaL_checktype(L, -1, LUA_TTABLE);
  lua_getfield(L, -1, "n");
  int count = (int)lua_tointeger(L, -1);
  lua_pop(L, 1);
  return count;
}

mh_value mh_statement_value(lua_State *L, int number) {
  mh_value value = {.kind = MH_NULL};
  int top = lua_gettop(L), type = lua_rawgeti(L, top, number + 1);
  if (type == LUA_TSTRING || (type == LUA_TTABLE && lua_getfield(L, -1, "bytes") == LUA_TSTRING)) {
    value.kind = type == LUA_TSTRING ? MH_TEXT : MH_BYTES;
    value.bytes = lua_tolstring(L, -1, &value.size);
  } else if (number == 0) {
    luaL_error(L, "a statement starts with its SQL");
  } else if (lua_isinteger(L, -1) && type == LUA_TNUMBER) {
    value = (mh_value){.kind = MH_INTEGER, .integer = lua_tointeger(L, -1)};
  } else if (type == LUA_TNUMBER) {
    value = (mh_value){.kind = MH_FLOAT, .number = lua_tonumber(L, -1)};
  } else if (type == LUA_TBOOLEAN) {
    value = (mh_value){.kind = MH_INTEGER, .integer = lua_toboolean(L, -1)};
  } else if (type != LUA_TNIL) {
    luaL_error(L, "a %s cannot be a value in SQL", lua_typename(L, type));
  }
  lua_settop(L, top);
  return value;
}
