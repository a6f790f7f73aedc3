/* A growing queue of bytes. All zeros is an empty one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
  char *memory;
  size_t start, size, capacity;
} mh_buffer;

static inline char *mh_buffer_bytes(const mh_buffer *buffer) {
  return buffer->memory ? buffer->memory + buffer->start : "";
}

/* Makes room for `size` more bytes and returns it, or NULL when memory is out. The caller adds
 * what it wrote to buffer->size. */
char *mh_buffer_reserve(mh_buffer *buffer, size_t size);

/* Returns false when memory is out. */
bool mh_buffer_append(mh_buffer *buffer, const void *bytes, size_t size);

/* Drops bytes from the front. An emptied buffer frees its memory, so idle hosts cost little. */
void mh_buffer_consume(mh_buffer *buffer, size_t size);

/* Hands over its bytes and its memory, and leaves it empty. */
static inline mh_buffer mh_buffer_take(mh_buffer *buffer) {
  mh_buffer taken = *buffer;
  *buffer = (mh_buffer){0};
  return taken;
}

void mh_buffer_free(mh_buffer *buffer);
