#pragma once

#include <lua.h>

/* writer(fd): a Writer, whose writes do not hold up the loop. */
int mh_writer_new(lua_State *L);

/* Pushes nil, a message and a code such as "EPIPE", as luv does. Returns 3. */
int mh_push_errno(lua_State *L, int error);
