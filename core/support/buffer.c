#include "support/buffer.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

char *mh_buffer_reserve(mh_buffer *buffer, size_t size) {
  if (size > SIZE_MAX / 4 - buffer->capacity) return NULL;
  /* Moving no more than was consumed keeps the cost of moving linear. */
  if (buffer->start + buffer->size + size > buffer->capacity && buffer->start > buffer->size) {
    memcpy(buffer->memory, buffer->memory + buffer->start, buffer->size);
    buffer->start = 0;
  }
  size_t end = buffer->start + buffer->size;
  if (!buffer->memory || end + size > buffer->capacity) {
    size_t doubled = buffer->capacity ? 2 * buffer->capacity : 32;
    size_t capacity = end + size > doubled ? end + size : doubled;
    char *memory = realloc(buffer->memory, capacity);
    if (!memory) return NULL;
    buffer->memory = memory;
    buffer->capacity = capacity;
  }
  return buffer->memory + end;
}

bool mh_buffer_append(mh_buffer *buffer, const void *bytes, size_t size) {
  if (size == 0) return true;
  char *room = mh_buffer_reserve(buffer, size);
  if (!room) return false;
  memcpy(room, bytes, size);
  buffer->size += size;
  return true;
}

void mh_buffer_consume(mh_buffer *buffer, size_t size) {
  buffer->start += size;
  buffer->size -= size;
  if (buffer->size == 0) mh_buffer_free(buffer);
}

void mh_buffer_free(mh_buffer *buffer) {
  free(buffer->memory);
  *buffer = (mh_buffer){0};
}
