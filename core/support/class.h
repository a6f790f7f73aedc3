/* Helpers for exposing C to Lua. */
#pragma once

#include <lauxlib.h>
#include <stdbool.h>

/* Marks a luaopen_ function; every other symbol is hidden. */
#define MH_EXPORT __attribute__((visibility("default")))

typedef struct {
  const char *name;
  const luaL_Reg *metamethods; /* May be NULL. */
  const luaL_Reg *methods;     /* May be NULL, if the metamethods have an __index. */
} mh_class;

/* Pushes the class's metatable, which is made on first use. */
void mh_class_push(lua_State *L, const mh_class *type);

/* Pushes a zeroed userdata of the class. Its __gc must cope with that state. */
void *mh_object_new(lua_State *L, const mh_class *type, size_t size, int uservalues);

/* Returns this Lua state's one object of the class; `fresh` tells whether it was just made. */
void *mh_singleton(lua_State *L, const mh_class *type, size_t size, bool *fresh);

/* Pushes require(name). */
void mh_require(lua_State *L, const char *name);
