/* A Lua object that has work done on the blocking pool. That may take too long to wait for, so the
 * object's struct is on the heap, and outlives it if it is closed meanwhile. */
#pragma once

#include <stdatomic.h>

#include "support/class.h"
#include "support/waker.h"
#include "threads/pool.h"

typedef struct mh_job mh_job;

typedef struct {
  const char *name;
  const luaL_Reg *methods; /* Besides `watch` and `close`. */
  size_t size;             /* Of the whole struct. */
  int uservalues;
  void (*clear)(mh_job *job);     /* Frees what the rest of the struct holds. */
  void (*interrupt)(mh_job *job); /* It has been closed while working. May be NULL. */
} mh_job_class;

/* Put it first in the struct. */
struct mh_job {
  mh_work work;
  mh_waker waker;
  mh_pool *pool;
  const mh_job_class *type;
  bool working;          /* A worker has the rest of the struct. */
  bool ran;              /* The last work was done, as a thread could start. */
  atomic_bool abandoned; /* Closed while working, so the worker may stop early. */
};

/* Pushes an object of the class, and returns its zeroed struct. */
void *mh_job_new(lua_State *L, const mh_job_class *type);

/* Returns the struct of argument 1. Raises if it is closed. */
void *mh_job_check(lua_State *L, const mh_job_class *type);

/* Has a worker call `run`, and wakes the watcher after it. */
void mh_job_start(mh_job *job, void (*run)(mh_work *work));
