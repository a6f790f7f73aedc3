/* Writes JSON straight from Lua values. Jansson's writer would need a copy of them all, refuses
 * bytes that are not UTF-8, and prints 0.1 with 17 digits. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "codec/data.h"
#include "codec/json.h"
#include "support/buffer.h"
#include "support/class.h"
#include "support/utf8.h"

#define WRITER "moonherd.JsonWriter"

typedef struct {
  lua_State *L;
  mh_buffer text;
  bool pretty;
} writer;

static void put(writer *w, const void *bytes, size_t size) {
  if (!mh_buffer_append(&w->text, bytes, size)) luaL_error(w->L, "out of memory");
}

static void put_text(writer *w, const char *text) { put(w, text, strlen(text)); }

static void put_escape(writer *w, unsigned char character) {
  static const char plain[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
  const char *found = memchr(plain, character, sizeof plain - 1);
  char text[sizeof "\\u0000"];
  if (found)
    put(w, (char[]){'\\', letters[found - plain]}, 2);
  else
    put(w, text, (size_t)snprintf(text, sizeof text, "\\u%04x", character));
}

static void put_string(writer *w, const char *bytes, size_t size) {
  const unsigned char *at = (const unsigned char *)bytes, *end = at + size, *run = at;
  put_text(w, "\"");
  while (at < end) {
    while (at < end && *at >= ' ' && *at < 0x7F && *at != '"' && *at != '\\') at++;
    if (at == end) break;
    size_t width = mh_utf8_size(at, end);
    /* U+0080 to U+009F are controls too, which a terminal would obey. */
    if (width > 1 && !(at[0] == 0xC2 && at[1] < 0xA0)) {
      at += width;
      continue;
    }
    put(w, run, (size_t)(at - run));
    if (width) {
      put_escape(w, at[width - 1]);
    } else {
      char mark[1 + MH_MARK_SIZE] = "\\";
      mh_utf8_mark(*at, mark + 1);
      put(w, mark, sizeof mark);
    }
    run = at += width ? width : 1;
  }
  put(w, run, (size_t)(at - run));
  put_text(w, "\"");
}

static void put_break(writer *w, int depth) {
  if (!w->pretty) return;
  put_text(w, "\n");
  for (int i = 0; i < depth; i++) put_text(w, "  ");
}

static void put_value(writer *w, int depth);

static void put_table(writer *w, int depth) {
  lua_State *L = w->L;
  int table = lua_gettop(L);
  bool array = mh_data_is_array(L, table);
  lua_Integer count = array ? mh_data_length(L, table) : mh_data_push_keys(L, table);
  put_text(w, array ? "[" : "{");
  for (lua_Integer i = 1; i <= count; i++) {
    if (i > 1) put_text(w, ",");
    put_break(w, depth);
    lua_rawgeti(L, array ? table : table + 1, i);
    if (!array) {
      size_t size;
      const char *key = luaL_tolstring(L, -1, &size);
      put_string(w, key, size);
      put_text(w, w->pretty ? ": " : ":");
      lua_pop(L, 1);
      lua_rawget(L, table);
    }
    put_value(w, depth + 1);
  }
  if (count > 0) put_break(w, depth - 1);
  put_text(w, array ? "]" : "}");
  lua_settop(L, table);
}

/* Writes and pops the top value. */
static void put_value(writer *w, int depth) {
  lua_State *L = w->L;
  size_t size;
  char number[MH_NUMBER_SIZE];
  switch (mh_data_resolve(L, depth)) {
  case LUA_TTABLE:
    put_table(w, depth);
    break;
  case LUA_TSTRING: {
    const char *bytes = lua_tolstring(L, -1, &size);
    put_string(w, bytes, size);
    break;
  }
  case LUA_TNUMBER:
    if (!isfinite(lua_tonumber(L, -1))) luaL_error(L, "cannot encode infinity or NaN as JSON");
    put(w, number, mh_data_format_number(L, -1, number));
    break;
  case LUA_TBOOLEAN:
    put_text(w, lua_toboolean(L, -1) ? "true" : "false");
    break;
  default:
    put_text(w, "null");
  }
  lua_pop(L, 1);
}

static int writer_close(lua_State *L) {
  mh_buffer_free(&((writer *)luaL_checkudata(L, 1, WRITER))->text);
  return 0;
}

int mh_json_encode(lua_State *L) {
  static const luaL_Reg metamethods[] = {
      {"__gc", writer_close}, {"__close", writer_close}, {NULL, NULL}};
  static const mh_class type = {WRITER, metamethods, NULL};
  lua_settop(L, 2);
  writer *w = mh_object_new(L, &type, sizeof *w, 0);
  lua_toclose(L, -1);
  mh_data_option(L, 2, "pretty");
  *w = (writer){.L = L, .pretty = lua_toboolean(L, -1)};
  lua_pushvalue(L, 1);
  put_value(w, 1);
  lua_pushlstring(L, mh_buffer_bytes(&w->text), w->text.size);
  return 1;
}
