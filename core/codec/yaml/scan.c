#include <stdarg.h>

#include "codec/data.h"
#include "codec/yaml/yaml.h"

enum { MAX_MEBIBYTES = 64, MAX_VALUES = 5 * 1000 * 1000, ALIAS_ALLOWANCE = 100 * 1000 };
/* Every value written in the file may be repeated this often by aliases, beyond the allowance. */
enum { ALIAS_FACTOR = 100 };

typedef struct {
  lua_State *L;
  mh_yaml_document *document;
  const char *text, *end;
  int anchors; /* Stack index of the table from anchor to token. */
  size_t values;
} scanner;

void mh_yaml_fail(lua_State *L, mh_yaml_document *document, int line, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  lua_pushvfstring(L, format, arguments);
  va_end(arguments);
  document->line = line;
  lua_error(L);
}

/* `line` counts from 0. */
static const char *start_of(const scanner *s, size_t line) {
  const char *at = s->text;
  for (; line > 0 && at < s->end; at++) line -= *at == '\n';
  return at;
}

/* Characters that look like spaces confuse libyaml, up to a line later, so its words mislead. */
static void blame_false_spaces(const scanner *s, size_t line) {
  const char *start = start_of(s, line);
  if (start[strspn(start, " ")] == '\t')
    mh_yaml_fail(s->L, s->document, (int)line + 1,
                 "the line is indented with a tab; YAML needs spaces");
  for (size_t suspect = line ? line - 1 : 0; suspect <= line; suspect++) {
    start = start_of(s, suspect);
    if (memmem(start, strcspn(start, "\n"), "\xC2\xA0", 2))
      mh_yaml_fail(s->L, s->document, (int)suspect + 1,
                   "the line has a non-breaking space; YAML needs plain ones");
  }
}

static void fail_to_parse(const scanner *s) {
  const yaml_parser_t *parser = &s->document->parser;
  int line = (int)parser->problem_mark.line + 1;
  if (!parser->problem) luaL_error(s->L, "out of memory");
  if (parser->error == YAML_READER_ERROR) {
    for (size_t i = 0; i < parser->problem_offset && s->text + i < s->end; i++)
      line += s->text[i] == '\n';
    mh_yaml_fail(s->L, s->document, line, "%s; the file must be text, in UTF-8", parser->problem);
  }
  blame_false_spaces(s, parser->problem_mark.line);
  if (!parser->context) mh_yaml_fail(s->L, s->document, line, "%s", parser->problem);
  mh_yaml_fail(s->L, s->document, line, "%s, %s that starts on line %d", parser->problem,
               parser->context, (int)parser->context_mark.line + 1);
}

static yaml_event_type_t advance(scanner *s) {
  yaml_event_delete(&s->document->event);
  if (!yaml_parser_parse(&s->document->parser, &s->document->event)) fail_to_parse(s);
  return s->document->event.type;
}

static uint32_t append(scanner *s, mh_buffer *buffer, const void *bytes, size_t size) {
  if (!mh_buffer_append(buffer, bytes, size)) luaL_error(s->L, "out of memory");
  return (uint32_t)(buffer->size - size);
}

static uint32_t add_token(scanner *s, mh_yaml_token token, const yaml_char_t *anchor,
                          const yaml_char_t *tag) {
  token.line = (int)s->document->event.start_mark.line + 1;
  if (tag) token.tag = append(s, &s->document->strings, tag, strlen((const char *)tag) + 1);
  uint32_t index = append(s, &s->document->tokens, &token, sizeof token) / sizeof token;
  s->values += token.kind == MH_ALIAS ? token.weight : token.kind != MH_END;
  if (s->document->strings.size > 2 * ((size_t)MAX_MEBIBYTES << 20))
    mh_yaml_fail(s->L, s->document, token.line, "its tags expand too far");
  if (s->values > ALIAS_ALLOWANCE + (size_t)ALIAS_FACTOR * index)
    mh_yaml_fail(s->L, s->document, token.line, "its aliases repeat it over %d times",
                 ALIAS_FACTOR);
  if (s->values > MAX_VALUES)
    mh_yaml_fail(s->L, s->document, token.line, "it has over %d values", MAX_VALUES);
  if (!anchor) return index;
  lua_pushinteger(s->L, index);
  lua_setfield(s->L, s->anchors, (const char *)anchor);
  return index;
}

static void scan_alias(scanner *s, const yaml_event_t *event) {
  const char *name = (const char *)event->data.alias.anchor;
  int line = (int)event->start_mark.line + 1;
  /* The name is left out: it may be a password that begins with a star. */
  if (lua_getfield(s->L, s->anchors, name) == LUA_TNIL)
    mh_yaml_fail(s->L, s->document, line, "the alias has no anchor; quote text that starts with *");
  mh_yaml_token token = {.kind = MH_ALIAS, .anchor = (uint32_t)lua_tointeger(s->L, -1)};
  lua_pop(s->L, 1);
  token.weight = mh_yaml_token_at(s->document, token.anchor)->weight;
  if (!token.weight) mh_yaml_fail(s->L, s->document, line, "*%s is inside its own anchor", name);
  add_token(s, token, NULL, NULL);
}

static void scan_scalar(scanner *s, const yaml_event_t *event) {
  /* A long text weighs as much as the values that would fill its memory. */
  enum { BYTES_PER_VALUE = 64 };
  size_t size = event->data.scalar.length;
  mh_yaml_token token = {.kind = MH_SCALAR,
                         .style = event->data.scalar.style,
                         .text =
                             append(s, &s->document->strings, event->data.scalar.value, size + 1),
                         .size = (uint32_t)size,
                         .weight = (uint32_t)(1 + size / BYTES_PER_VALUE)};
  add_token(s, token, event->data.scalar.anchor, event->data.scalar.tag);
}

/* Scans the value that the present event starts, and returns its weight. */
static uint32_t scan_value(scanner *s, int depth) {
  const yaml_event_t *event = &s->document->event;
  uint32_t index = (uint32_t)(s->document->tokens.size / sizeof(mh_yaml_token)), weight = 1;
  if (depth > MH_DATA_DEPTH)
    mh_yaml_fail(s->L, s->document, (int)event->start_mark.line + 1, "over %d deep", MH_DATA_DEPTH);
  if (event->type == YAML_ALIAS_EVENT || event->type == YAML_SCALAR_EVENT) {
    (event->type == YAML_ALIAS_EVENT ? scan_alias : scan_scalar)(s, event);
    return mh_yaml_token_at(s->document, index)->weight;
  }
  if (event->type == YAML_SEQUENCE_START_EVENT)
    add_token(s, (mh_yaml_token){.kind = MH_SEQUENCE}, event->data.sequence_start.anchor,
              event->data.sequence_start.tag);
  else
    add_token(s, (mh_yaml_token){.kind = MH_MAPPING}, event->data.mapping_start.anchor,
              event->data.mapping_start.tag);
  while (advance(s) != YAML_SEQUENCE_END_EVENT && event->type != YAML_MAPPING_END_EVENT) {
    weight += scan_value(s, depth + 1);
    mh_yaml_token_at(s->document, index)->count++;
  }
  add_token(s, (mh_yaml_token){.kind = MH_END}, NULL, NULL);
  return mh_yaml_token_at(s->document, index)->weight = weight;
}

static bool is_blank(const yaml_event_t *event) {
  return event->type == YAML_SCALAR_EVENT && event->start_mark.index == event->end_mark.index;
}

void mh_yaml_scan(lua_State *L, mh_yaml_document *document, const char *text, size_t size) {
  if (size > (size_t)MAX_MEBIBYTES << 20)
    mh_yaml_fail(L, document, 1, "it is larger than %d MiB", MAX_MEBIBYTES);
  lua_newtable(L);
  scanner s = {L, document, text, text + size, lua_gettop(L), 0};
  append(&s, &document->strings, "", 1);
  if (!yaml_parser_initialize(&document->parser)) luaL_error(L, "out of memory");
  yaml_parser_set_input_string(&document->parser, (const unsigned char *)text, size);
  while (advance(&s) != YAML_STREAM_END_EVENT) {
    if (document->event.type != YAML_DOCUMENT_START_EVENT) continue;
    int line = (int)document->event.start_mark.line + 1;
    advance(&s);
    if (is_blank(&document->event)) continue;
    if (document->tokens.size)
      mh_yaml_fail(L, document, line, "a second document starts here; remove the '---'");
    scan_value(&s, 1);
  }
  if (!document->tokens.size)
    add_token(&s, (mh_yaml_token){.kind = MH_SCALAR, .style = YAML_PLAIN_SCALAR_STYLE}, NULL, NULL);
  lua_pop(L, 1);
}
