/* What a Result holds, for the files that make up its class. `self` is its index. */
#pragma once

#include "result/output.h"
#include "result/result.h"

/* The uservalues. VALUE is made when it is first read. */
enum { TARGET = 1, ACTION, OBJECT, CONCEAL, ERROR, EXIT_CODE, OUTPUT, GIVEN, VALUE };

static inline const char *target_name(lua_State *L, int self) {
  lua_getiuservalue(L, self, TARGET);
  lua_getfield(L, -1, "safe_name");
  lua_remove(L, -2);
  return lua_tostring(L, -1);
}

/* Replaces the top value by its sensitive form, if the output is sensitive. */
static inline int conceal(lua_State *L, int self) {
  if (lua_getiuservalue(L, self, CONCEAL) == LUA_TNIL) return lua_pop(L, 1), 1;
  lua_insert(L, -2);
  lua_call(L, 1, 1);
  return 1;
}

static inline const mh_output *output_of(lua_State *L, int self) {
  lua_getiuservalue(L, self, OUTPUT);
  const mh_output *output = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return output;
}

static inline const char *status_of(const mh_result *result) {
  return result->ok ? "success" : "failure";
}
