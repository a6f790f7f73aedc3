/* How C tells Lua that something happened.
 *
 * mh_wake only queues the waker. Its Lua function runs later, from the loop, with none of our C on
 * the stack, so no callback or finalizer can free what the caller of mh_wake is using. Wakes that
 * come before that are merged: the function looks at the object to see what is new. */
#pragma once

#include <lua.h>
#include <uv.h>

typedef struct mh_waker {
  struct mh_wake_queue *queue;   /* NULL while it has no function. */
  struct mh_waker *next, **back; /* `back` is NULL unless it is queued. */
  int function;                  /* A registry reference. */
} mh_waker;                      /* All zeros is a waker without a function. */

/* luv's loop. Handles on it must be on the heap, with `data` NULL, which luv would misread. */
uv_loop_t *mh_loop(lua_State *L);

/* Closes a handle that is first in its heap block, and frees the block once libuv lets go. */
void mh_handle_free(void *handle);

/* Gives the waker the function at `index`, or none if that is nil. */
void mh_waker_set(lua_State *L, mh_waker *waker, int index);

/* Drops the function and any queued wake. Call it before the waker's memory goes. */
void mh_waker_clear(mh_waker *waker);

/* For the loop's thread only. */
void mh_wake(mh_waker *waker);
