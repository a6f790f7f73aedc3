/* Makes any bytes safe to show: what comes out can only add characters and lines. */
#include "terminal/text.h"

#include <lauxlib.h>
#include <stdbool.h>
#include <stdint.h>

#include "support/utf8.h"

enum { ESCAPE = 0x1B };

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

/* The length of the sequence at `at` that sets colours or clears the line's rest, or 0. Many
 * programs send these unasked, and they would be noise if spelled out. */
static size_t decoration_length(const unsigned char *at, const unsigned char *end) {
  if (end - at < 3 || at[0] != ESCAPE || at[1] != '[') return 0;
  const unsigned char *last = at + 2;
  while (last < end && *last >= '0' && *last <= ';') last++;
  return last < end && (*last == 'm' || *last == 'K') ? (size_t)(last + 1 - at) : 0;
}

/* Adds one line without its ending, and returns where that ending is. */
static const unsigned char *add_line(luaL_Buffer *out, const unsigned char *at,
                                     const unsigned char *end) {
  while (at < end && *at != '\n' && *at != '\r') {
    size_t length = 0;
    while (at + length < end && is_plain(at[length])) length++;
    if (length == 0) length = character_length(at, end);
    if (length > 0) {
      luaL_addlstring(out, (const char *)at, length);
    } else if ((length = decoration_length(at, end)) == 0) {
      char spelled[MH_MARK_SIZE];
      mh_utf8_mark(*at, spelled);
      luaL_addlstring(out, spelled, sizeof spelled);
      length = 1;
    }
    at += length;
  }
  return at;
}

int mh_terminal_clean(lua_State *L) {
  size_t size, prefix_size;
  const unsigned char *at = (const unsigned char *)luaL_checklstring(L, 1, &size), *end = at + size;
  const char *prefix = luaL_optlstring(L, 2, NULL, &prefix_size);
  luaL_Buffer out;
  luaL_buffinit(L, &out);
  while (at < end) {
    luaL_addlstring(&out, prefix, prefix_size);
    at = add_line(&out, at, end);
    if (at < end || prefix) luaL_addchar(&out, '\n');
    while (at < end && *at == '\r') at++;
    if (at < end && *at == '\n') at++;
  }
  luaL_pushresult(&out);
  return 1;
}
