#pragma once

#include <lua.h>

/* encode(value, opts) */
int mh_json_encode(lua_State *L);
