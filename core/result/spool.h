/* Bytes that stay in memory while the whole run holds few, and else go to the spill file.
 *
 * All spools share that one file, in blocks, so that ten thousand cost one descriptor. It has no
 * name, and only its owner could have opened it. */
#pragma once

#include <lua.h>

#include "support/buffer.h"

typedef struct mh_spill mh_spill;

/* All zeros, but for `spill`, is an empty one. */
typedef struct {
  mh_spill *spill;
  size_t size;
  mh_buffer memory; /* All of the bytes, until it has blocks. */
  mh_buffer blocks; /* The uint32_t numbers of those that hold them, in order. */
} mh_spool;

/* This Lua state's. Ask before making the object that has the spool, so as to outlast it. */
mh_spill *mh_spill_of(lua_State *L);

/* Pushes the sentence for a spool that failed with `error`. */
const char *mh_spill_push_failure(lua_State *L, int error);

/* Returns 0, or an errno and adds nothing. `transient` bytes are soon gone, and start no spill. */
int mh_spool_append(mh_spool *spool, const void *bytes, size_t size, bool transient);

/* The range must be within the spool. Returns 0 or an errno. */
int mh_spool_read(const mh_spool *spool, size_t offset, void *into, size_t size);

/* Leaves it empty, and fit for use. */
void mh_spool_clear(mh_spool *spool);
