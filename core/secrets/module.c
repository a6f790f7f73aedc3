/* moonherd.core.secrets */
#include <string.h>

#include "secrets/fields.h"
#include "secrets/mask.h"
#include "support/class.h"

#define MASKER "moonherd.Masker"

typedef struct {
  mh_secrets secrets;
  mh_buffer out; /* Owned here, so that a raise while it is pushed leaks nothing. */
} shared_state;

static int state_collect(lua_State *L) {
  shared_state *state = lua_touserdata(L, 1);
  mh_secrets_free(&state->secrets);
  mh_buffer_free(&state->out);
  return 0;
}

static shared_state *state_of(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", state_collect}, {NULL, NULL}};
  static const mh_class type = {"moonherd.Secrets", metamethods, NULL};
  bool fresh;
  return mh_singleton(L, &type, sizeof(shared_state), &fresh);
}

mh_secrets *mh_secrets_of(lua_State *L) { return &state_of(L)->secrets; }

static bool holds_secret(const mh_secrets *secrets, const char *text, size_t size) {
  size_t length;
  return mh_secrets_find(secrets, text, text + size, text + size, &length) != NULL;
}

/* Pushes the masked form of `bytes`, which are the last of their text if `ends`. */
static int push_masked(lua_State *L, mh_masker *masker, const char *bytes, size_t size, bool ends) {
  shared_state *state = state_of(L);
  mh_buffer_free(&state->out);
  bool fits = mh_mask_feed(masker, &state->secrets, bytes, size, &state->out);
  if (fits && ends) fits = mh_mask_finish(masker, &state->secrets, &state->out);
  if (!fits) return luaL_error(L, "not enough memory");
  lua_pushlstring(L, mh_buffer_bytes(&state->out), state->out.size);
  mh_buffer_free(&state->out);
  return 1;
}

void mh_mask_push(lua_State *L, int index) {
  size_t size;
  const char *text = luaL_checklstring(L, index, &size);
  if (holds_secret(mh_secrets_of(L), text, size)) {
    push_masked(L, &(mh_masker){0}, text, size, true);
  } else {
    lua_pushvalue(L, index);
  }
}

static int masker_feed(lua_State *L) {
  mh_masker *masker = luaL_checkudata(L, 1, MASKER);
  size_t size;
  const char *bytes = luaL_checklstring(L, 2, &size);
  return push_masked(L, masker, bytes, size, false);
}

static int masker_finish(lua_State *L) {
  return push_masked(L, luaL_checkudata(L, 1, MASKER), "", 0, true);
}

static int secrets_masker(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"feed", masker_feed}, {"finish", masker_finish}, {NULL, NULL}};
  static const mh_class type = {MASKER, NULL, methods};
  mh_object_new(L, &type, sizeof(mh_masker), 0);
  return 1;
}

static int secrets_add(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  if (size < MH_SHORTEST_SECRET) return 0;
  mh_secrets *secrets = mh_secrets_of(L);
  /* The placeholder is masked by itself, so masking twice changes nothing. */
  bool fits = mh_secrets_add(secrets, MH_PLACEHOLDER, strlen(MH_PLACEHOLDER));
  if (!fits || !mh_secrets_add(secrets, bytes, size)) return luaL_error(L, "not enough memory");
  return 0;
}

static int secrets_any(lua_State *L) {
  lua_pushboolean(L, mh_secrets_of(L)->count > 0);
  return 1;
}

static int secrets_found_in(lua_State *L) {
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  lua_pushboolean(L, holds_secret(mh_secrets_of(L), text, size));
  return 1;
}

static int secrets_hide(lua_State *L) {
  mh_mask_push(L, 1);
  return 1;
}

MH_EXPORT int luaopen_moonherd_core_secrets(lua_State *L) {
  static const luaL_Reg functions[] = {{"add", secrets_add},           {"any", secrets_any},
                                       {"found_in", secrets_found_in}, {"hide", secrets_hide},
                                       {"masker", secrets_masker},     {NULL, NULL}};
  luaL_newlib(L, functions);
  lua_pushliteral(L, MH_PLACEHOLDER);
  lua_setfield(L, -2, "PLACEHOLDER");
  lua_pushinteger(L, MH_SHORTEST_SECRET);
  lua_setfield(L, -2, "SHORTEST");
  mh_public_names_push(L);
  lua_setfield(L, -2, "public_names");
  mh_secret_numbers_push(L);
  lua_setfield(L, -2, "numbers");
  return 1;
}
