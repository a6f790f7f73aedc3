#pragma once

#include <lua.h>

/* writer(fd): a Writer, whose writes do not hold up the loop. */
int mh_writer_new(lua_State *L);

/* write(fd, text): blocks until all of it is written. */
int mh_write_all(lua_State *L);
