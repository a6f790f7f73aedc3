/* moonherd.core.archive: trees into archives and back. Every call blocks, so it is for worker
 * threads. Each call does one entry, so that a worker can be stopped between two. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "support/class.h"

enum { MH_ARCHIVE_BLOCK = 128 * 1024 };

int mh_archive_pack(lua_State *L);
int mh_archive_unpack(lua_State *L);

/* Raises "PATH: CAUSE". luaL_error would put a line of our Lua before it, for users to read. */
int mh_archive_refuse(lua_State *L, const char *path, const char *cause);

/* The same, with the cause that the archive has, or errno's if it is NULL. */
int mh_archive_fail(lua_State *L, const char *path, struct archive *archive);
