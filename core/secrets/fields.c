#include "secrets/fields.h"

#include <lauxlib.h>
#include <string.h>

#include "secrets/mask.h"
#include "terminal/text.h"

/* Only in these is a public name spared. Elsewhere, as in "stdout", it may be the secret itself. */
static const char *const NAMING_FIELDS[] = {"action",  "channel", "failure", "host",    "level",
                                            "name",    "op",      "status",  "success", "target",
                                            "targets", "type",    "uri",     NULL};

void mh_public_names_push(lua_State *L) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, "moonherd.public_names");
}

void mh_secret_numbers_push(lua_State *L) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, "moonherd.secret_numbers");
}

static bool top_is_in(lua_State *L, void (*push_set)(lua_State *)) {
  push_set(L);
  lua_pushvalue(L, -2);
  bool found = lua_rawget(L, -2) != LUA_TNIL;
  lua_pop(L, 2);
  return found;
}

static bool is_naming(mh_field field) {
  for (const char *const *name = NAMING_FIELDS; field.name && *name; name++)
    if (!strcmp(*name, field.name)) return true;
  return false;
}

static void mask_top(lua_State *L) {
  mh_mask_push(L, lua_gettop(L));
  lua_replace(L, -2);
}

/* Masks the string at the top only if all of it is a secret. */
static void mask_top_if_whole(lua_State *L) {
  lua_pushvalue(L, -1);
  mask_top(L);
  if (strcmp(lua_tostring(L, -1), MH_PLACEHOLDER) == 0)
    lua_replace(L, -2);
  else
    lua_pop(L, 1);
}

static void push_without_colours(lua_State *L, const char *text, size_t size) {
  const unsigned char *at = (const unsigned char *)text;
  const unsigned char *end = at + size;
  luaL_Buffer plain;
  luaL_buffinit(L, &plain);
  while (at < end) {
    size_t skipped = mh_decoration_length(at, end);
    if (skipped == 0) luaL_addchar(&plain, (char)*at);
    at += skipped ? skipped : 1;
  }
  luaL_pushresult(&plain);
}

/* `grep --color` puts codes inside a secret. The text loses its colours only where they hid one. */
static void mask_top_through_colours(lua_State *L) {
  size_t size;
  const char *text = lua_tolstring(L, -1, &size);
  if (!memchr(text, '\033', size)) return;
  push_without_colours(L, text, size);
  mh_mask_push(L, lua_gettop(L));
  bool hid_a_secret = !lua_rawequal(L, -1, -2);
  if (hid_a_secret) lua_copy(L, -1, -3);
  lua_pop(L, 2);
}

/* The names of our own fields are such words. */
static bool is_word(const char *key) { return !key[strspn(key, "abcdefghijklmnopqrstuvwxyz_-")]; }

void mh_mask_key(lua_State *L) {
  if (mh_secrets_of(L)->count == 0 || top_is_in(L, mh_public_names_push)) return;
  if (is_word(lua_tostring(L, -1)))
    mask_top_if_whole(L);
  else
    mask_top(L);
}

int mh_mask_value(lua_State *L, mh_field field) {
  int type = lua_type(L, -1);
  if (mh_secrets_of(L)->count == 0) return type;
  if (type == LUA_TNUMBER && !field.is_ours && top_is_in(L, mh_secret_numbers_push)) {
    lua_pop(L, 1);
    lua_pushliteral(L, MH_PLACEHOLDER);
  } else if (type == LUA_TSTRING && !(is_naming(field) && top_is_in(L, mh_public_names_push))) {
    mask_top(L);
    mask_top_through_colours(L);
  }
  return lua_type(L, -1);
}
