/* The thread pool, for what blocks or burns CPU. It is apart from libuv's, whose four threads a
 * few long jobs would fill. Threads start when work waits for one. */
#pragma once

#include <lua.h>
#include <stdbool.h>

typedef struct mh_pool mh_pool;
typedef struct mh_work mh_work;

/* Put it first in a heap struct that holds the job's input and output. */
struct mh_work {
  /* On a worker. It must not touch the Lua state or the loop. */
  void (*run)(mh_work *work);
  /* On the loop's thread, exactly once; it owns the work again. `ran` is false if the Lua state
   * closed first or no thread could start. */
  void (*done)(mh_work *work, bool ran);
  mh_work *next;
};

/* This Lua state's pool. It may raise, so get it before acquiring anything. */
mh_pool *mh_pool_of(lua_State *L);

/* Cannot fail. Work cannot be withdrawn: an owner that goes away marks it so, and `done` frees it.
 * `done` may run before this returns. */
void mh_pool_submit(mh_pool *pool, mh_work *work);
