/* moonherd.core.editor: libedit, which asks Lua for each byte, so that Lua can run the loop. */
#include <histedit.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "support/class.h"

#define EDITOR "moonherd.Editor"

enum { HISTORY_SIZE = 2000, TAB_STOP = 8, LITERAL = '\1' };
/* The stack of `read`, which libedit's callbacks use. */
enum { SELF = 1, PROMPT, NEXT_BYTE, COMPLETE, FAILURE };

typedef struct {
  EditLine *line;
  History *history;
  lua_State *reader; /* Set during `read`, as are the next two. */
  const char *prompt;
  bool failed;
} mh_editor;

static mh_editor *owner_of(EditLine *line) {
  void *editor = NULL;
  el_get(line, EL_CLIENTDATA, &editor);
  return editor;
}

static mh_editor *check_editor(lua_State *L) {
  mh_editor *editor = luaL_checkudata(L, SELF, EDITOR);
  luaL_argcheck(L, editor->line, SELF, "closed");
  return editor;
}

/* Calls one of read's functions, and gives its string. An error is kept until libedit returns. */
static const char *call_back(mh_editor *editor, int function) {
  lua_State *L = editor->reader;
  if (editor->failed) return NULL;
  lua_settop(L, COMPLETE);
  lua_pushvalue(L, function);
  editor->failed = lua_pcall(L, 0, 1, 0) != LUA_OK;
  return !editor->failed && lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
}

static int next_character(EditLine *line, wchar_t *character) {
  mbstate_t state = {0};
  for (const char *byte; (byte = call_back(owner_of(line), NEXT_BYTE));) {
    size_t used = mbrtowc(character, byte, 1, &state);
    if (used <= 1) return 1;
    if (used == (size_t)-1) memset(&state, 0, sizeof state);
  }
  return 0;
}

static unsigned char complete(EditLine *line, int key) {
  (void)key;
  const char *addition = call_back(owner_of(line), COMPLETE);
  if (!addition) return CC_REFRESH_BEEP;
  el_insertstr(line, addition);
  return CC_REFRESH;
}

static const char *prompt_of(EditLine *line) { return owner_of(line)->prompt; }

/* read(prompt, next_byte, complete): the line, or nothing once `next_byte` gives none. */
static int editor_read(lua_State *L) {
  mh_editor *editor = check_editor(L);
  luaL_argcheck(L, !editor->reader, SELF, "already reading");
  luaL_checktype(L, NEXT_BYTE, LUA_TFUNCTION);
  luaL_checktype(L, COMPLETE, LUA_TFUNCTION);
  editor->prompt = luaL_checkstring(L, PROMPT);
  editor->reader = L;
  editor->failed = false;
  int count;
  el_resize(editor->line);
  /* Before the prompt shows, or the terminal would swallow a Ctrl-D that follows it at once. */
  el_set(editor->line, EL_PREP_TERM, 1);
  const char *text = el_gets(editor->line, &count);
  editor->reader = NULL;
  editor->prompt = "";
  if (editor->failed) return lua_settop(L, FAILURE), lua_error(L);
  return text ? (lua_pushlstring(L, text, strlen(text)), 1) : 0;
}

/* text(): what stands before the cursor, and what after. */
static int editor_text(lua_State *L) {
  const LineInfo *line = el_line(check_editor(L)->line);
  lua_pushlstring(L, line->buffer, (size_t)(line->cursor - line->buffer));
  lua_pushlstring(L, line->cursor, (size_t)(line->lastchar - line->cursor));
  return 2;
}

/* cursor_row(prompt_width, columns): how far below the prompt's row libedit has put the cursor. */
static int editor_cursor_row(lua_State *L) {
  const LineInfoW *line = el_wline(check_editor(L)->line);
  lua_Integer at = luaL_checkinteger(L, 2), columns = luaL_checkinteger(L, 3);
  luaL_argcheck(L, columns > 0, 3, "not positive");
  for (const wchar_t *it = line->buffer; it < line->cursor; it++) {
    lua_Integer column = at % columns, width = wcwidth(*it);
    if (*it == L'\n')
      at += columns - column;
    else if (*it == L'\t')
      at += TAB_STOP - column % TAB_STOP;
    else if (width < 0) /* Shown as ^X. */
      at += 2;
    else /* A wide character is not split between rows. */
      at += width + (column + width > columns);
  }
  return lua_pushinteger(L, at / columns), 1;
}

/* draw(): shows the prompt and the line afresh, from where the terminal's cursor is. */
static int editor_draw(lua_State *L) {
  EditLine *line = check_editor(L)->line;
  el_set(line, EL_PREP_TERM, 1);
  el_resize(line);
  el_set(line, EL_REFRESH);
  return 0;
}

/* release(): gives the terminal its usual mode, until `draw`. */
static int editor_release(lua_State *L) {
  return el_set(check_editor(L)->line, EL_PREP_TERM, 0), 0;
}

static int editor_remember(lua_State *L) {
  HistEvent event;
  history(check_editor(L)->history, &event, H_ENTER, luaL_checkstring(L, 2));
  return 0;
}

static int editor_close(lua_State *L) {
  mh_editor *editor = luaL_checkudata(L, SELF, EDITOR);
  luaL_argcheck(L, !editor->reader, SELF, "still reading");
  if (editor->line) el_end(editor->line);
  if (editor->history) history_end(editor->history);
  *editor = (mh_editor){0};
  return 0;
}

static void configure(mh_editor *editor) {
  static const char *const keys[][2] = {
      {"^I", "complete"},           {"^R", "em-inc-search-prev"}, {"^W", "ed-delete-prev-word"},
      {"\\e[1;5C", "em-next-word"}, {"\\e[1;5D", "ed-prev-word"}, {"\\e[3~", "ed-delete-next-char"},
      {"\\e[1~", "ed-move-to-beg"}, {"\\e[4~", "ed-move-to-end"}};
  EditLine *line = editor->line;
  HistEvent event;
  history(editor->history, &event, H_SETSIZE, HISTORY_SIZE);
  history(editor->history, &event, H_SETUNIQUE, 1);
  el_set(line, EL_CLIENTDATA, editor);
  el_set(line, EL_EDITOR, "emacs");
  el_set(line, EL_HIST, history, editor->history);
  el_set(line, EL_PROMPT_ESC, prompt_of, LITERAL);
  el_wset(line, EL_GETCFN, next_character);
  el_wset(line, EL_ADDFN, L"complete", L"Complete the word", complete); /* el_set would leak. */
  el_set(line, EL_SETTY, "-d", "-isig", NULL); /* Ctrl-C and Ctrl-Z reach Lua as bytes. */
  for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
    el_set(line, EL_BIND, keys[i][0], keys[i][1], NULL);
  el_source(line, NULL);
}

/* new(): an editor on stdin and stdout, with the settings of ~/.editrc. */
static int editor_new(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", editor_close}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"read", editor_read},
                                     {"text", editor_text},
                                     {"cursor_row", editor_cursor_row},
                                     {"draw", editor_draw},
                                     {"release", editor_release},
                                     {"remember", editor_remember},
                                     {"close", editor_close},
                                     {NULL, NULL}};
  static const mh_class type = {EDITOR, metamethods, methods};
  mh_editor *editor = mh_object_new(L, &type, sizeof *editor, 0);
  editor->prompt = "";
  editor->history = history_init();
  editor->line = el_init("moonherd", stdin, stdout, stderr);
  if (!editor->history || !editor->line) return luaL_error(L, "cannot start the line editor");
  configure(editor);
  return 1;
}

MH_EXPORT int luaopen_moonherd_core_editor(lua_State *L) {
  static const luaL_Reg functions[] = {{"new", editor_new}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
