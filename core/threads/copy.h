/* Plain Lua data as bytes, to carry it between Lua states. */
#pragma once

#include <lua.h>

#include "support/buffer.h"

/* Appends the values from `first` to the top of the stack. Raises on anything but plain data. */
void mh_copy_out(lua_State *L, int first, mh_buffer *bytes);

/* Pushes the values that mh_copy_out wrote, and returns how many. */
int mh_copy_in(lua_State *L, const mh_buffer *bytes);
