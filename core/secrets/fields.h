/* Masks the keys and values of data that programs read, and spares what they depend on: the names
 * of our fields, our own words for a status or an action, and the names of targets. */
#pragma once

#include <lua.h>
#include <stdbool.h>

/* Where a value stands. The items of a list are in the list's field. */
typedef struct {
  const char *name; /* NULL if it has none. */
  bool is_ours;     /* It is in a record of ours, whose numbers are ids, times and counts. */
} mh_field;

/* Pushes the set of the texts that are no secret in a field such as "target" or "status". */
void mh_public_names_push(lua_State *L);

/* Pushes the set of the secrets that are numbers. Any other number stays one, whatever its digits.
 */
void mh_secret_numbers_push(lua_State *L);

/* Replaces the string at the top by its masked form. */
void mh_mask_key(lua_State *L);

/* Replaces the value at the top by its masked form, and returns the Lua type of that. */
int mh_mask_value(lua_State *L, mh_field field);
