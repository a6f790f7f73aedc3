#include "transport/framing.h"

#include <stdbool.h>
#include <string.h>

void mh_framer_flush(mh_framer *framer, const mh_framer_sink *sink) {
  if (framer->held_size > 0) sink->data(sink->context, framer->held, framer->held_size);
  framer->held_size = 0;
}

/* Where the first mark starts, or what could be the start of one if more bytes came. */
static const char *find_opening(const mh_framer *framer, const char *at, const char *end) {
  for (; (at = memchr(at, '@', (size_t)(end - at))); at++) {
    size_t left = (size_t)(end - at);
    if (!memcmp(at, framer->opening, left < framer->opening_size ? left : framer->opening_size))
      return at;
  }
  return end;
}

/* Offers one byte to the mark in progress. Returns false if that shows it to be no mark. */
static bool extend_mark(mh_framer *framer, char byte, const mh_framer_sink *sink) {
  size_t opening = framer->opening_size;
  if (framer->held_size >= opening && byte == '@') {
    sink->mark(sink->context, framer->held + opening, framer->held_size - opening);
    framer->held_size = 0;
    return true;
  }
  if (framer->held_size < opening && byte != framer->opening[framer->held_size]) return false;
  if (framer->held_size == opening + MH_MARK_TEXT_MAX) return false;
  framer->held[framer->held_size++] = byte;
  return true;
}

void mh_framer_feed(mh_framer *framer, const char *bytes, size_t size, const mh_framer_sink *sink) {
  if (framer->opening_size == 0) return sink->data(sink->context, bytes, size);
  for (const char *at = bytes, *end = bytes + size; at < end;) {
    if (framer->held_size == 0) {
      const char *opening = find_opening(framer, at, end);
      if (opening > at) sink->data(sink->context, at, (size_t)(opening - at));
      at = opening;
      if (at == end) return;
    }
    /* Only the first held byte is "@", so no other mark can start among those let go. */
    if (extend_mark(framer, *at, sink))
      at++;
    else
      mh_framer_flush(framer, sink);
  }
}
