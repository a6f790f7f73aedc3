/* What both databases are handed: a statement is { sql, value..., n = number of values }. */
#pragma once

#include <lua.h>

typedef enum { MH_NULL, MH_INTEGER, MH_FLOAT, MH_TEXT, MH_BYTES } mh_value_kind;

typedef struct {
  mh_value_kind kind;
  union {
    lua_Integer integer;
    lua_Number number;
    size_t size; /* Of text and bytes. */
  };
  const char *bytes; /* Ends in a NUL, and lives as long as the statement's table. */
} mh_value;

/* Returns how many values the statement on top of the stack has. */
int mh_statement_count(lua_State *L);

/* Returns a value of the statement on top of the stack. Number 0 is its SQL. */
mh_value mh_statement_value(lua_State *L, int number);
