#include "support/class.h"

#include <string.h>

#define SINGLETONS "moonherd.singletons"

void mh_class_push(lua_State *L, const mh_class *type) {
  if (!luaL_newmetatable(L, type->name)) return;
  if (type->metamethods) luaL_setfuncs(L, type->metamethods, 0);
  if (!type->methods) return;
  lua_newtable(L);
  luaL_setfuncs(L, type->methods, 0);
  lua_setfield(L, -2, "__index");
}

void *mh_object_new(lua_State *L, const mh_class *type, size_t size, int uservalues) {
  void *object = memset(lua_newuserdatauv(L, size, uservalues), 0, size);
  mh_class_push(L, type);
  lua_setmetatable(L, -2);
  return object;
}

void *mh_singleton(lua_State *L, const mh_class *type, size_t size, bool *fresh) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, SINGLETONS);
  *fresh = lua_getfield(L, -1, type->name) == LUA_TNIL;
  void *object = lua_touserdata(L, -1);
  lua_pop(L, 1);
  if (*fresh) {
    object = mh_object_new(L, type, size, 0);
    lua_setfield(L, -2, type->name);
  }
  lua_pop(L, 1);
  return object;
}

void mh_require(lua_State *L, const char *name) {
  lua_getglobal(L, "require");
  lua_pushstring(L, name);
  lua_call(L, 1, 1);
}
