#include "result/long_text.h"

#include "support/class.h"

/* A larger piece would be a mapping of its own to malloc, and fresh pages each time. */
enum { LONGEST_STRING = 1 << 10, PIECE = 64 << 10 };

typedef struct {
  const mh_output *output; /* The uservalue keeps it. */
  mh_part part;
  mh_cursor cursor;
} long_text;

static long_text *check_text(lua_State *L) { return luaL_checkudata(L, 1, MH_LONG_TEXT); }

static lua_Integer size_of(const long_text *text) {
  return (lua_Integer)mh_output_size(text->output, text->part);
}

static int push_range(lua_State *L, long_text *text, lua_Integer offset, lua_Integer size) {
  mh_output_push_range(L, text->output, text->part, &text->cursor, (size_t)offset, (size_t)size);
  return 1;
}

static int text_size(lua_State *L) {
  lua_pushinteger(L, size_of(check_text(L)));
  return 1;
}

static int text_whole(lua_State *L) {
  long_text *text = check_text(L);
  mh_output_push(L, text->output, text->part);
  return 1;
}

/* As string.sub. */
static int text_sub(lua_State *L) {
  long_text *text = check_text(L);
  lua_Integer size = size_of(text);
  lua_Integer first = luaL_checkinteger(L, 2);
  lua_Integer last = luaL_optinteger(L, 3, -1);
  if (first < 0) first += size + 1;
  if (last < 0) last += size + 1;
  if (first < 1) first = 1;
  if (last > size) last = size;
  return first <= last ? push_range(L, text, first - 1, last - first + 1)
                       : push_range(L, text, 0, 0);
}

static int next_piece(lua_State *L) {
  long_text *text = lua_touserdata(L, lua_upvalueindex(1));
  lua_Integer offset = lua_tointeger(L, lua_upvalueindex(2));
  lua_Integer left = size_of(text) - offset;
  if (left <= 0) return lua_pushnil(L), 1;
  lua_Integer size = left < PIECE ? left : PIECE;
  lua_pushinteger(L, offset + size);
  lua_replace(L, lua_upvalueindex(2));
  return push_range(L, text, offset, size);
}

static int text_pieces(lua_State *L) {
  check_text(L);
  lua_settop(L, 1);
  lua_pushinteger(L, 0);
  lua_pushcclosure(L, next_piece, 2);
  return 1;
}

void mh_long_text_push(lua_State *L, int index, mh_part part) {
  static const luaL_Reg metamethods[] = {
      {"__len", text_size}, {"__tostring", text_whole}, {"__data", text_whole}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"sub", text_sub}, {"pieces", text_pieces}, {NULL, NULL}};
  static const mh_class type = {MH_LONG_TEXT, metamethods, methods};
  index = lua_absindex(L, index);
  const mh_output *output = luaL_checkudata(L, index, MH_OUTPUT);
  if (mh_output_size(output, part) <= LONGEST_STRING) return mh_output_push(L, output, part);
  long_text *text = mh_object_new(L, &type, sizeof *text, 1);
  *text = (long_text){.output = output, .part = part};
  lua_pushvalue(L, index);
  lua_setiuservalue(L, -2, 1);
}

void mh_long_text_spell_out(lua_State *L) {
  if (!luaL_testudata(L, -1, MH_LONG_TEXT)) return;
  luaL_tolstring(L, -1, NULL);
  lua_remove(L, -2);
}
