/* Writes JSON straight from Lua values. Jansson's writer would need a copy of them all, refuses
 * bytes that are not UTF-8, and prints 0.1 with 17 digits. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "codec/data.h"
#include "codec/json/encode.h"
#include "result/long_text.h"
#include "secrets/fields.h"
#include "support/buffer.h"
#include "support/class.h"
#include "support/utf8.h"

#define WRITER "moonherd.JsonWriter"

typedef struct {
  lua_State *L;
  mh_buffer text;
  bool pretty, masked;
  int parts; /* The index of their list, if LongTexts are to stay as they are; else 0. */
} writer;

static void put(writer *w, const void *bytes, size_t size) {
  if (!mh_buffer_append(&w->text, bytes, size)) luaL_error(w->L, "out of memory");
}

static void put_text(writer *w, const char *text) { put(w, text, strlen(text)); }

static const char ESCAPE_LETTERS[] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                      ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};

enum { LONGEST_ESCAPE = sizeof "\\u0000" - 1, LONGEST_CHARACTER = 4, SLICE = 4096 };

static char *write_escape(char *out, unsigned char character) {
  *out++ = '\\';
  if (character < sizeof ESCAPE_LETTERS && ESCAPE_LETTERS[character]) {
    *out++ = ESCAPE_LETTERS[character];
    return out;
  }
  for (const char *start = "u00"; *start; start++) *out++ = *start;
  *out++ = "0123456789abcdef"[character >> 4];
  *out++ = "0123456789abcdef"[character & 15];
  return out;
}

/* Writes the characters that start in the next slice of the text, and returns where they end. */
static const unsigned char *put_slice(writer *w, const unsigned char *at,
                                      const unsigned char *end) {
  size_t size = end - at < SLICE ? (size_t)(end - at) : SLICE;
  char *room = mh_buffer_reserve(&w->text, size * LONGEST_ESCAPE + LONGEST_CHARACTER);
  if (!room) return luaL_error(w->L, "out of memory"), end;
  char *out = room;
  for (const unsigned char *stop = at + size; at < stop;) {
    if (*at >= ' ' && *at < 0x7F && *at != '"' && *at != '\\') {
      *out++ = (char)*at++;
      continue;
    }
    size_t width = *at < 0x80 ? 1 : mh_utf8_size(at, end);
    if (width == 0) {
      *out++ = '\\';
      mh_utf8_mark(*at++, out);
      out += MH_MARK_SIZE;
    } else if (width == 1 || (at[0] == 0xC2 && at[1] < 0xA0)) {
      /* U+0080 to U+009F are controls too, which a terminal would obey. */
      out = write_escape(out, at[width - 1]);
      at += width;
    } else {
      while (width-- > 0) *out++ = (char)*at++;
    }
  }
  w->text.size += (size_t)(out - room);
  return at;
}

static void put_escaped(writer *w, const char *text, size_t size) {
  const unsigned char *at = (const unsigned char *)text, *end = at + size;
  while (at < end) at = put_slice(w, at, end);
}

/* Writes the string at the top as it is. */
static void put_string(writer *w) {
  size_t size;
  const char *text = lua_tolstring(w->L, -1, &size);
  put_text(w, "\"");
  put_escaped(w, text, size);
  put_text(w, "\"");
}

/* Writes the key at the top. */
static void put_key(writer *w, bool masked) {
  luaL_tolstring(w->L, -1, NULL);
  if (masked) mh_mask_key(w->L);
  put_string(w);
  lua_pop(w->L, 1);
}

/* Pops a value onto the list of parts. */
static void add_part(writer *w) {
  lua_rawseti(w->L, w->parts, (lua_Integer)lua_rawlen(w->L, w->parts) + 1);
}

static void end_part(writer *w) {
  lua_pushlstring(w->L, mh_buffer_bytes(&w->text), w->text.size);
  add_part(w);
  w->text.size = 0;
}

/* Pops the LongText at the top, and leaves it between its quotes for the caller to write. */
static void put_long_text(writer *w) {
  put_text(w, "\"");
  end_part(w);
  add_part(w);
  put_text(w, "\"");
}

static void put_break(writer *w, int depth) {
  if (!w->pretty) return;
  put_text(w, "\n");
  for (int i = 0; i < depth; i++) put_text(w, "  ");
}

static void put_value(writer *w, mh_field field, int depth);

static void put_table(writer *w, mh_field field, int depth) {
  lua_State *L = w->L;
  int table = lua_gettop(L);
  bool array = mh_data_is_array(L, table);
  field.is_ours = w->masked && luaL_getmetafield(L, table, "__own_keys") != LUA_TNIL;
  lua_settop(L, table);
  lua_Integer count = array ? mh_data_length(L, table) : mh_data_push_keys(L, table);
  put_text(w, array ? "[" : "{");
  for (lua_Integer i = 1; i <= count; i++) {
    if (i > 1) put_text(w, ",");
    put_break(w, depth);
    lua_rawgeti(L, array ? table : table + 1, i);
    if (!array) {
      /* The list of keys keeps the name alive. */
      field.name = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
      put_key(w, w->masked && !field.is_ours);
      put_text(w, w->pretty ? ": " : ":");
      lua_rawget(L, table);
    }
    put_value(w, field, depth + 1);
  }
  if (count > 0) put_break(w, depth - 1);
  put_text(w, array ? "]" : "}");
  lua_settop(L, table);
}

/* Writes and pops the top value. */
static void put_value(writer *w, mh_field field, int depth) {
  lua_State *L = w->L;
  char number[MH_NUMBER_SIZE];
  if (w->parts && lua_type(L, -1) == LUA_TUSERDATA) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    if (luaL_testudata(L, -1, MH_LONG_TEXT)) return put_long_text(w);
    if (luaL_callmeta(L, -1, "__lazy_data")) lua_remove(L, -2);
  }
  int type = mh_data_resolve(L, depth);
  if (w->masked) type = mh_mask_value(L, field);
  switch (type) {
  case LUA_TTABLE:
    put_table(w, field, depth);
    break;
  case LUA_TSTRING:
    put_string(w);
    break;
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

static bool is_set(lua_State *L, const char *option) {
  mh_data_option(L, 2, option);
  bool value = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return value;
}

/* Pushes a writer for the arguments (value, opts). */
static writer *push_writer(lua_State *L) {
  static const luaL_Reg metamethods[] = {
      {"__gc", writer_close}, {"__close", writer_close}, {NULL, NULL}};
  static const mh_class type = {WRITER, metamethods, NULL};
  lua_settop(L, 2);
  writer *w = mh_object_new(L, &type, sizeof *w, 0);
  lua_toclose(L, -1);
  *w = (writer){.L = L, .pretty = is_set(L, "pretty"), .masked = is_set(L, "masked")};
  return w;
}

int mh_json_escape(lua_State *L) {
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  lua_settop(L, 1);
  writer *w = push_writer(L);
  put_escaped(w, text, size);
  lua_pushlstring(L, mh_buffer_bytes(&w->text), w->text.size);
  return 1;
}

int mh_json_encode_parts(lua_State *L) {
  writer *w = push_writer(L);
  lua_newtable(L);
  w->parts = lua_gettop(L);
  lua_pushvalue(L, 1);
  put_value(w, (mh_field){0}, 1);
  end_part(w);
  return 1;
}

int mh_json_encode(lua_State *L) {
  writer *w = push_writer(L);
  lua_pushvalue(L, 1);
  put_value(w, (mh_field){0}, 1);
  lua_pushlstring(L, mh_buffer_bytes(&w->text), w->text.size);
  return 1;
}
