/* A Result as data: whole for a plan, or with its long output unread for showing and recording. */
#pragma once

#include "result/output.h"

/* Pushes `value`, which the Result keeps from then on. */
void mh_result_push_value(lua_State *L, int self);

/* As mh_result_push_data, with the output as mh_result_push_printed gives it. */
void mh_result_push_lazy_data(lua_State *L, int index);

/* Pushes a string, a LongText, or for sensitive output an empty secret. */
void mh_result_push_printed(lua_State *L, int self, mh_part part);
