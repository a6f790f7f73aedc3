#pragma once

#include <lua.h>
#include <stddef.h>

/* The length of the sequence at `at` that sets colours or clears the line's rest, or 0. Many
 * programs send these unasked, and they would be noise if spelled out. */
size_t mh_decoration_length(const unsigned char *at, const unsigned char *end);

/* clean(text, prefix?): the text as it may be shown, with `prefix` before each line. */
int mh_terminal_clean(lua_State *L);
