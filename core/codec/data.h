/* How JSON's and YAML's values look in Lua. Null is the NULL light userdata. A metatable tells an
 * array from an object, and an object's has the order of its keys in __order. */
#pragma once

#include <lauxlib.h>
#include <stdbool.h>

#define MH_ARRAY "moonherd.array"

enum { MH_DATA_DEPTH = 200, MH_NUMBER_SIZE = 32 };

/* Pops a list of keys and marks the table below it as an object in that order. Objects with the
 * same keys share a metatable through the table at `shapes`, so an order is never changed. */
void mh_data_order(lua_State *L, int shapes);

bool mh_data_is_array(lua_State *L, int index);

/* Pushes a list of the table's keys: those of __order, then the rest sorted. Returns how many. */
lua_Integer mh_data_push_keys(lua_State *L, int index);

/* Replaces the top value by what its __data gives, if it has one, and returns its Lua type. Raises
 * for what cannot be written as data, and past the depth limit, which is where a cycle ends. */
int mh_data_resolve(lua_State *L, int depth);

/* The length of an array that is about to be written. Raises if that would leave values out. */
lua_Integer mh_data_length(lua_State *L, int index);

/* Writes a finite number in the shortest form that reads back the same, and returns its size. */
size_t mh_data_format_number(lua_State *L, int index, char text[MH_NUMBER_SIZE]);

/* Returns nil, "name:line: cause", line, cause. The name is that of the options at `opts`. */
int mh_data_failure(lua_State *L, int opts, int line, const char *cause);

/* Pushes a field of the options at `opts`, which may be nil, and returns its Lua type. */
int mh_data_option(lua_State *L, int opts, const char *name);
