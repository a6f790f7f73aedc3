/* A part of an Output that is read in pieces, since the whole may be too large for memory. */
#pragma once

#include "result/output.h"

#define MH_LONG_TEXT "moonherd.LongText"

/* Pushes the part of the Output at `index`: a string if it is short, and else a LongText. */
void mh_long_text_push(lua_State *L, int index, mh_part part);

/* Replaces the top value, if it is a LongText, by all of its text. */
void mh_long_text_spell_out(lua_State *L);
