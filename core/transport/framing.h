/* Finds the runner's marks in a stream of output. A mark is "@" TAG TEXT "@", where the tag is
 * random, and may be split over any number of reads. */
#pragma once

#include <stddef.h>

enum { MH_TAG_MAX = 32, MH_MARK_TEXT_MAX = 64 };

typedef struct {
  char opening[1 + MH_TAG_MAX]; /* "@" TAG. The tag holds no "@". */
  size_t opening_size;          /* 0 turns framing off. */
  char held[1 + MH_TAG_MAX + MH_MARK_TEXT_MAX];
  size_t held_size; /* Bytes that may yet prove to be a mark. */
} mh_framer;

typedef struct {
  void (*data)(void *context, const char *bytes, size_t size);
  void (*mark)(void *context, const char *text, size_t size);
  void *context;
} mh_framer_sink;

void mh_framer_feed(mh_framer *framer, const char *bytes, size_t size, const mh_framer_sink *sink);

/* Passes the held bytes on as data. */
void mh_framer_flush(mh_framer *framer, const mh_framer_sink *sink);
