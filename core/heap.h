/* The allocator of the command's Lua state. */
#pragma once

#include <stddef.h>

enum { MH_HEAP_GRAIN = 16, MH_HEAP_SIZES = 168 }; /* Up to the stack of a busy fiber. */

/* All zeros is an empty heap. It belongs to one thread. */
typedef struct {
  struct mh_page *with_room[MH_HEAP_SIZES]; /* For each size of block. */
  struct mh_page *empty;
  char *fresh, *fresh_end; /* What no page has used yet. */
} mh_heap;

/* A lua_Alloc. Pages are reused for any size, and are kept until the process ends. */
void *mh_heap_allocate(void *heap, void *old, size_t old_size, size_t size);
