/* moonherd.core.quote: any text or bytes as one word, on one line, for the runner's sh. */
#include "support/class.h"

typedef const char *const escape_table[256];

static int quote(lua_State *L, escape_table escapes) {
  size_t size;
  const char *at = luaL_checklstring(L, 1, &size);
  const char *end = at + size;
  luaL_Buffer word;
  luaL_buffinitsize(L, &word, size + 2);
  luaL_addchar(&word, '\'');
  while (at < end) {
    const char *start = at;
    while (at < end && !escapes[(unsigned char)*at]) at++;
    luaL_addlstring(&word, start, (size_t)(at - start));
    if (at < end) luaL_addstring(&word, escapes[(unsigned char)*at++]);
  }
  luaL_addchar(&word, '\'');
  luaL_pushresult(&word);
  return 1;
}

/* The runner keeps a newline in $_nl. */
static int quote_text(lua_State *L) {
  static escape_table escapes = {['\''] = "'\\''", ['\n'] = "'\"$_nl\"'"};
  return quote(L, escapes);
}

/* For printf's %b. bash uses the bytes 1 and 127 for itself, and old ones lose them. */
static int quote_bytes(lua_State *L) {
  static escape_table escapes = {['\''] = "'\\''", ['\n'] = "\\n", ['\\'] = "\\\\",
                                 [0] = "\\0000",   [1] = "\\0001", [127] = "\\0177"};
  return quote(L, escapes);
}

MH_EXPORT int luaopen_moonherd_core_quote(lua_State *L) {
  static const luaL_Reg functions[] = {{"text", quote_text}, {"bytes", quote_bytes}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
