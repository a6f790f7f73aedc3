/* What the connections of both databases share: a life that may outlast their Lua object, since
 * work on the thread pool cannot be withdrawn. */
#pragma once

#include <stdatomic.h>

#include "support/class.h"
#include "support/waker.h"
#include "threads/pool.h"

typedef struct mh_link mh_link;

/* Put it first in a connection's struct. */
struct mh_link {
  mh_work work;
  mh_waker waker;
  mh_pool *pool;
  char *address;
  void (*clear)(mh_link *link); /* Frees what the rest of the struct holds. */
  bool working;                 /* A worker has the rest of the struct. */
  bool ran;                     /* The last work was done, as a thread could start. */
  atomic_bool abandoned;        /* Closed while working, so the worker may stop early. */
};

/* Pushes an object with `methods`, `watch` and `close`, and returns its zeroed struct. Argument 1
 * is the address. It has two user values. */
void *mh_link_new(lua_State *L, const mh_class *type, size_t size, void (*clear)(mh_link *));

/* Returns the struct of argument 1. Raises if it is closed. */
void *mh_link_check(lua_State *L, const mh_class *type);

/* Has a worker call `run`, and wakes the watcher after it. */
void mh_link_work(mh_link *link, void (*run)(mh_work *work));
