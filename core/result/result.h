/* One target's outcome, and the outcomes of one action. Both are immutable. */
#pragma once

#include <lua.h>
#include <stdbool.h>

#define MH_RESULT "moonherd.Result"
#define MH_RESULT_SET "moonherd.ResultSet"

typedef struct {
  bool ok, skipped;
} mh_result;

/* Pushes the data that the Result at `index` serialises as. */
void mh_result_push_data(lua_State *L, int index);

/* set(results, on_read?): a ResultSet of a list of Results. */
int mh_result_set_new(lua_State *L);
