/* YAML is read in two passes. yaml_scan.c turns the text into tokens and enforces the limits, so a
 * file that would expand without end is refused before any of it is built. yaml.c builds values. */
#pragma once

#include <lua.h>
#include <stdint.h>
#include <yaml.h>

#include "support/buffer.h"

typedef enum { MH_SCALAR, MH_SEQUENCE, MH_MAPPING, MH_ALIAS, MH_END } mh_yaml_kind;

typedef struct {
  mh_yaml_kind kind;
  yaml_scalar_style_t style;
  int line;
  int count;           /* Of a collection's children. */
  uint32_t text, size; /* A scalar's, in `strings`. */
  uint32_t tag;        /* In `strings`, or 0 for none. */
  uint32_t anchor;     /* The token that an alias stands for. */
  uint32_t weight;     /* The values in it once its aliases are expanded; 0 while it is open. */
} mh_yaml_token;

typedef struct {
  yaml_parser_t parser;
  yaml_event_t event;
  mh_buffer tokens, strings;
  int line; /* Of the failure, once one is raised. */
} mh_yaml_document;

static inline mh_yaml_token *mh_yaml_token_at(const mh_yaml_document *document, uint32_t index) {
  return (mh_yaml_token *)document->tokens.memory + index;
}

/* Raises the cause of a failure, and notes its line. */
void mh_yaml_fail(lua_State *L, mh_yaml_document *document, int line, const char *format, ...);

/* Fills the document's tokens. A text without a document leaves one null. */
void mh_yaml_scan(lua_State *L, mh_yaml_document *document, const char *text, size_t size);

/* Pushes what an unquoted scalar means. `text` ends in a NUL. */
void mh_yaml_push_plain(lua_State *L, const char *text, size_t size);

/* encode(value) */
int mh_yaml_encode(lua_State *L);
