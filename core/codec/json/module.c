/* moonherd.core.json. Jansson reads; json_encode.c writes. */
#include "codec/json/encode.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "codec/data.h"
#include "support/class.h"

#define TREE "moonherd.JsonTree"
#define OBJECT "moonherd.object"
#define BOM "\xEF\xBB\xBF"

/* The stack of decode. */
enum { TEXT = 1, OPTS, OWNER, SHAPES };

/* Returns false past the depth limit. */
static bool push_value(lua_State *L, json_t *value, int depth) {
  if (depth > MH_DATA_DEPTH) return false;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  switch (json_typeof(value)) {
  case JSON_OBJECT: {
    const char *key;
    json_t *item;
    lua_Integer count = 0;
    lua_createtable(L, 0, (int)json_object_size(value));
    lua_createtable(L, (int)json_object_size(value), 0);
    json_object_foreach(value, key, item) {
      lua_pushstring(L, key);
      lua_pushvalue(L, -1);
      lua_rawseti(L, -3, ++count);
      if (!push_value(L, item, depth + 1)) return false;
      lua_rawset(L, -4);
    }
    mh_data_order(L, SHAPES);
    return true;
  }
  case JSON_ARRAY:
    lua_createtable(L, (int)json_array_size(value), 0);
    luaL_setmetatable(L, MH_ARRAY);
    for (size_t i = 0; i < json_array_size(value); i++) {
      if (!push_value(L, json_array_get(value, i), depth + 1)) return false;
      lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return true;
  case JSON_STRING:
    return lua_pushlstring(L, json_string_value(value), json_string_length(value)), true;
  case JSON_INTEGER:
    return lua_pushinteger(L, json_integer_value(value)), true;
  case JSON_REAL:
    return lua_pushnumber(L, json_real_value(value)), true;
  case JSON_NULL:
    return lua_pushlightuserdata(L, NULL), true;
  default:
    return lua_pushboolean(L, json_is_true(value)), true;
  }
}

/* Pushes the text with quotes around each integer that needs more than 64 bits. Jansson refuses
 * those, and a float would change an identifier's digits. */
static const char *quote_huge_integers(lua_State *L, const char *at, size_t *size) {
  luaL_Buffer quoted;
  luaL_buffinit(L, &quoted);
  for (const char *end = at + *size, *next; at < end; at = next) {
    bool huge = false;
    size_t digits = strspn(at, "0123456789+-.eE");
    next = at + (digits ? digits : 1);
    if (*at == '"') {
      while (next < end && *next != '"') next += *next == '\\' ? 2 : 1;
      next = next < end ? next + 1 : end;
    } else if (digits) {
      char *stop;
      errno = 0;
      (void)strtoll(at, &stop, 10);
      huge = errno == ERANGE && stop == next;
    }
    if (huge) luaL_addchar(&quoted, '"');
    luaL_addlstring(&quoted, at, (size_t)(next - at));
    if (huge) luaL_addchar(&quoted, '"');
  }
  luaL_pushresult(&quoted);
  return lua_tolstring(L, -1, size);
}

static int tree_close(lua_State *L) {
  json_t **tree = luaL_checkudata(L, 1, TREE);
  json_decref(*tree);
  *tree = NULL;
  return 0;
}

static int decode(lua_State *L) {
  static const luaL_Reg metamethods[] = {
      {"__gc", tree_close}, {"__close", tree_close}, {NULL, NULL}};
  static const mh_class type = {TREE, metamethods, NULL};
  size_t size;
  const char *text = luaL_checklstring(L, TEXT, &size);
  if (!strncmp(text, BOM, strlen(BOM))) text += strlen(BOM), size -= strlen(BOM);
  lua_settop(L, OPTS);
  json_t **tree = mh_object_new(L, &type, sizeof(json_t *), 0);
  lua_toclose(L, OWNER);
  lua_newtable(L);
  size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
  /* In a file that someone wrote, a repeated key is a mistake. In a program's output it is not. */
  if (mh_data_option(L, OPTS, "name") != LUA_TNIL) flags |= JSON_REJECT_DUPLICATES;
  json_error_t error;
  *tree = json_loadb(text, size, flags, &error);
  if (!*tree && json_error_code(&error) == json_error_numeric_overflow) {
    text = quote_huge_integers(L, text, &size);
    *tree = json_loadb(text, size, flags, &error);
  }
  if (*tree && push_value(L, *tree, 1)) return 1;
  if (*tree) return mh_data_failure(L, OPTS, 1, lua_pushfstring(L, "over %d deep", MH_DATA_DEPTH));
  /* What Jansson quotes may be a secret, unless it is a key. */
  char *quote = strstr(error.text, " near '");
  if (quote && json_error_code(&error) != json_error_duplicate_key) *quote = '\0';
  return mh_data_failure(L, OPTS, error.line,
                         lua_pushfstring(L, "%s (column %d)", error.text, error.column));
}

static void table_or_new(lua_State *L) {
  if (lua_isnil(L, 1)) lua_newtable(L), lua_replace(L, 1);
  luaL_checktype(L, 1, LUA_TTABLE);
}

static int array(lua_State *L) {
  lua_settop(L, 1);
  table_or_new(L);
  luaL_setmetatable(L, MH_ARRAY);
  return 1;
}

static int object(lua_State *L) {
  lua_settop(L, 2);
  table_or_new(L);
  if (lua_isnil(L, 2)) {
    luaL_getmetatable(L, OBJECT);
  } else {
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_createtable(L, 0, 1);
    lua_pushvalue(L, 2);
    lua_setfield(L, -2, "__order");
  }
  lua_setmetatable(L, 1);
  lua_settop(L, 1);
  return 1;
}

static int is_array(lua_State *L) {
  lua_settop(L, 1);
  lua_pushboolean(L, mh_data_is_array(L, 1));
  return 1;
}

static int keys(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  mh_data_push_keys(L, 1);
  luaL_setmetatable(L, MH_ARRAY);
  return 1;
}

MH_EXPORT int luaopen_moonherd_core_json(lua_State *L) {
  static const luaL_Reg functions[] = {{"decode", decode},
                                       {"encode", mh_json_encode},
                                       {"escape", mh_json_escape},
                                       {"encode_parts", mh_json_encode_parts},
                                       {"array", array},
                                       {"object", object},
                                       {"keys", keys},
                                       {"is_array", is_array},
                                       {NULL, NULL}};
  luaL_getsubtable(L, LUA_REGISTRYINDEX, MH_ARRAY);
  lua_pushboolean(L, true);
  lua_setfield(L, -2, "__array");
  luaL_getsubtable(L, LUA_REGISTRYINDEX, OBJECT);
  lua_newtable(L);
  lua_setfield(L, -2, "__order");
  luaL_newlib(L, functions);
  lua_pushlightuserdata(L, NULL);
  lua_setfield(L, -2, "null");
  return 1;
}
