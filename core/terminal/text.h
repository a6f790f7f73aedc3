#pragma once

#include <lua.h>

/* clean(text, prefix?): the text as it may be shown, with `prefix` before each line. */
int mh_terminal_clean(lua_State *L);
