/* moonherd.core.xml: the elements of a SOAP message, as a flat list. */
#include <expat.h>
#include <limits.h>
#include <string.h>

#include "support/buffer.h"
#include "support/class.h"

#define READER "moonherd.XmlReader"

enum { SEPARATOR = ' ', ELEMENTS = 3 };

/* A userdata, so that nothing leaks if Lua raises inside a handler. */
typedef struct {
  XML_Parser parser;
  lua_State *L;
  mh_buffer text;
  bool in_leaf; /* The last tag was an opening one. */
} reader;

static const char *local_name(const char *name) {
  const char *separator = strrchr(name, SEPARATOR);
  return separator ? separator + 1 : name;
}

static void on_start(void *owner, const char *name, const char **attributes) {
  reader *self = owner;
  lua_State *L = self->L;
  lua_createtable(L, 0, 3);
  lua_pushstring(L, local_name(name));
  lua_setfield(L, -2, "name");
  lua_pushliteral(L, "");
  lua_setfield(L, -2, "text");
  lua_newtable(L);
  for (; *attributes; attributes += 2) {
    lua_pushstring(L, attributes[1]);
    lua_setfield(L, -2, local_name(attributes[0]));
  }
  lua_setfield(L, -2, "attributes");
  lua_rawseti(L, ELEMENTS, (lua_Integer)lua_rawlen(L, ELEMENTS) + 1);
  mh_buffer_free(&self->text);
  self->in_leaf = true;
}

static void on_text(void *owner, const char *bytes, int size) {
  reader *self = owner;
  if (self->in_leaf && !mh_buffer_append(&self->text, bytes, (size_t)size))
    XML_StopParser(self->parser, XML_FALSE);
}

static void on_end(void *owner, const char *name) {
  (void)name;
  reader *self = owner;
  lua_State *L = self->L;
  if (!self->in_leaf) return;
  self->in_leaf = false;
  lua_rawgeti(L, ELEMENTS, (lua_Integer)lua_rawlen(L, ELEMENTS));
  lua_pushlstring(L, mh_buffer_bytes(&self->text), self->text.size);
  lua_setfield(L, -2, "text");
  lua_pop(L, 1);
}

/* SOAP forbids one, and without it there are no entities to expand. */
static void on_doctype(void *owner, const char *name, const char *system, const char *public_id,
                       int has_subset) {
  (void)name, (void)system, (void)public_id, (void)has_subset;
  XML_StopParser(((reader *)owner)->parser, XML_FALSE);
}

static int reader_close(lua_State *L) {
  reader *self = luaL_checkudata(L, 1, READER);
  XML_ParserFree(self->parser);
  self->parser = NULL;
  mh_buffer_free(&self->text);
  return 0;
}

static int elements(lua_State *L) {
  static const luaL_Reg metamethods[] = {
      {"__gc", reader_close}, {"__close", reader_close}, {NULL, NULL}};
  static const mh_class type = {READER, metamethods, NULL};
  size_t size;
  const char *document = luaL_checklstring(L, 1, &size);
  luaL_argcheck(L, size <= INT_MAX, 1, "too large");
  lua_settop(L, 1);
  reader *self = mh_object_new(L, &type, sizeof *self, 0);
  lua_toclose(L, -1);
  lua_newtable(L);
  self->L = L;
  self->parser = XML_ParserCreateNS(NULL, SEPARATOR);
  if (!self->parser) return luaL_error(L, "out of memory");
  XML_SetUserData(self->parser, self);
  XML_SetElementHandler(self->parser, on_start, on_end);
  XML_SetCharacterDataHandler(self->parser, on_text);
  XML_SetStartDoctypeDeclHandler(self->parser, on_doctype);
  if (XML_Parse(self->parser, document, (int)size, XML_TRUE) == XML_STATUS_OK) return 1;
  lua_pushnil(L);
  lua_pushstring(L, XML_ErrorString(XML_GetErrorCode(self->parser)));
  return 2;
}

MH_EXPORT int luaopen_moonherd_core_xml(lua_State *L) {
  static const luaL_Reg functions[] = {{"elements", elements}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
