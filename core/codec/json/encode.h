#pragma once

#include <lua.h>

/* encode(value, opts) */
int mh_json_encode(lua_State *L);

/* encode_parts(value, opts): the same text as a list, in which long output stays a LongText. */
int mh_json_encode_parts(lua_State *L);

/* escape(text): the text as it stands between the quotes of a string. */
int mh_json_escape(lua_State *L);
