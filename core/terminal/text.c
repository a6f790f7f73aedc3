/* Makes any bytes safe to show: what comes out can only add characters and lines. */
#include "terminal/text.h"

#include <lauxlib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "support/utf8.h"

enum { ESCAPE = 0x1B, SLICE = 512 };

static bool is_plain(unsigned char byte) { return (byte >= ' ' && byte < 0x7F) || byte == '\t'; }

/* Controls, and the marks that reorder or break a line. */
static bool acts_on_display(uint32_t code) {
  return code < 0xA0 || (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

/* The length of the printable multibyte UTF-8 character at `at`, or 0. */
static size_t character_length(const unsigned char *at, const unsigned char *end) {
  size_t length = mh_utf8_size(at, end);
  if (length < 2) return 0;
  uint32_t code = *at & (0x7FU >> length);
  for (size_t i = 1; i < length; i++) code = code << 6 | (at[i] & 0x3FU);
  return acts_on_display(code) ? 0 : length;
}

size_t mh_decoration_length(const unsigned char *at, const unsigned char *end) {
  if (end - at < 3 || at[0] != ESCAPE || at[1] != '[') return 0;
  const unsigned char *last = at + 2;
  while (last < end && *last >= '0' && *last <= ';') last++;
  return last < end && (*last == 'm' || *last == 'K') ? (size_t)(last + 1 - at) : 0;
}

typedef struct {
  const unsigned char *at, *end;
  const char *prefix;
  size_t prefix_size;
  bool in_line; /* The present line has its prefix. */
} cleaner;

/* Writes what stands for the thing at `*at`, which is neither plain nor a line's ending, and moves
 * past it. Returns the end of what it wrote. */
static char *write_special(char *out, const unsigned char **at, const unsigned char *end) {
  size_t length = character_length(*at, end);
  if (length > 0) {
    memcpy(out, *at, length);
    out += length;
  } else if ((length = mh_decoration_length(*at, end)) == 0) {
    mh_utf8_mark(**at, out);
    out += MH_MARK_SIZE;
    length = 1;
  }
  *at += length;
  return out;
}

/* Cleans what starts in the next `size` bytes. `out` has room for a prefix and a mark for each of
 * them, so no step need ask for more. Returns the end of what it wrote. */
static char *write_slice(cleaner *c, size_t size, char *out) {
  const unsigned char *at = c->at, *stop = at + size, *end = c->end;
  const char *prefix = c->prefix;
  size_t prefix_size = c->prefix_size;
  bool in_line = c->in_line;
  while (at < stop) {
    for (size_t i = 0; !in_line && i < prefix_size; i++) *out++ = prefix[i];
    in_line = true;
    while (at < stop && is_plain(*at)) *out++ = (char)*at++;
    if (at == stop) break;
    if (*at != '\n' && *at != '\r') {
      out = write_special(out, &at, end);
      continue;
    }
    *out++ = '\n';
    in_line = false;
    while (at < end && *at == '\r') at++;
    if (at < end && *at == '\n') at++;
  }
  c->at = at;
  c->in_line = in_line;
  return out;
}

int mh_terminal_clean(lua_State *L) {
  size_t size;
  cleaner c = {.at = (const unsigned char *)luaL_checklstring(L, 1, &size)};
  c.end = c.at + size;
  c.prefix = luaL_optlstring(L, 2, NULL, &c.prefix_size);
  luaL_Buffer out;
  luaL_buffinitsize(L, &out, size);
  while (c.at < c.end) {
    size_t slice = c.end - c.at < SLICE ? (size_t)(c.end - c.at) : SLICE;
    char *room = luaL_prepbuffsize(&out, slice * (c.prefix_size + MH_MARK_SIZE));
    luaL_addsize(&out, (size_t)(write_slice(&c, slice, room) - room));
  }
  if (c.in_line && c.prefix) luaL_addchar(&out, '\n');
  luaL_pushresult(&out);
  return 1;
}
