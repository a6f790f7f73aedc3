/* Two thread pools: one for work that blocks, and one for short work that burns CPU. Neither waits
 * for the other, nor for libuv's four threads. Threads start when work waits for one. */
#pragma once

#include <lua.h>
#include <stdbool.h>

typedef enum { MH_POOL_BLOCKING, MH_POOL_CPU } mh_pool_kind;

typedef struct mh_pool mh_pool;
typedef struct mh_work mh_work;

/* Part of a struct that holds the work's input and output. */
struct mh_work {
  /* On a worker. It must not touch the Lua state or the loop. */
  void (*run)(mh_work *work);
  /* On the loop's thread, which owns the work again. `ran` is false if Lua closed first. */
  void (*done)(mh_work *work, bool ran);
  struct mh_work_list *list; /* NULL while it runs. */
  mh_work *next, **back;
};

/* This Lua state's pool. It may raise, so get it before acquiring anything. */
mh_pool *mh_pool_of(lua_State *L, mh_pool_kind kind);

/* Returns false if no thread can start. Otherwise `done` is called once, later. */
bool mh_pool_submit(mh_pool *pool, mh_work *work);

/* Takes submitted work back, in place of its `done`. If it has begun this waits for its end, so it
 * is for short work only; if not, it never runs. */
void mh_pool_recall(mh_pool *pool, mh_work *work);
