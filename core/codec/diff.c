/* moonherd.core.diff: Myers's algorithm. After MAX_EDITS it keeps the path that came furthest and
 * starts again from there, so time is linear and only a huge diff can be longer than it need be.
 * Its memory is userdata on the stack. */
#include <string.h>

#include "codec/data.h"
#include "support/class.h"

enum { MAX_EDITS = 512, MAX_SIZE = 1 << 30 };
enum { OLD_TEXT = 1, NEW_TEXT, OPTS };

typedef struct {
  const char *text;
  int size, id; /* Equal lines have the same id. */
  bool kept;
} line;

typedef struct {
  line *lines;
  int count;
  line **shared; /* Those that the other side has too. No other can be kept. */
  int shared_count;
} side;

static void *allocate(lua_State *L, int count, size_t size) {
  return memset(lua_newuserdatauv(L, (size_t)count * size, 0), 0, (size_t)count * size);
}

static const char *line_end(const char *at, const char *end) {
  const char *newline = memchr(at, '\n', (size_t)(end - at));
  return newline ? newline + 1 : end;
}

static side split(lua_State *L, int index, int ids, int *id_count) {
  size_t size;
  const char *text = luaL_checklstring(L, index, &size), *end = text + size;
  luaL_argcheck(L, size < MAX_SIZE, index, "larger than 1 GiB");
  side s = {0};
  for (const char *at = text; at < end; at = line_end(at, end)) s.count++;
  s.lines = allocate(L, s.count, sizeof(line));
  s.shared = allocate(L, s.count, sizeof(line *));
  for (line *l = s.lines; l < s.lines + s.count; text += l->size, l++) {
    *l = (line){.text = text, .size = (int)(line_end(text, end) - text)};
    lua_pushlstring(L, text, (size_t)l->size);
    lua_pushvalue(L, -1);
    l->id = lua_rawget(L, ids) == LUA_TNIL ? (*id_count)++ : (int)lua_tointeger(L, -1);
    lua_pop(L, 1);
    lua_pushinteger(L, l->id);
    lua_rawset(L, ids);
  }
  return s;
}

static void find_shared(lua_State *L, side *s, const side *other, int id_count) {
  bool *present = allocate(L, id_count, sizeof(bool));
  for (int i = 0; i < other->count; i++) present[other->lines[i].id] = true;
  for (int i = 0; i < s->count; i++)
    if (present[s->lines[i].id]) s->shared[s->shared_count++] = &s->lines[i];
}

/* How many old lines the best path with `edits` edits has passed on diagonal k; -1 for no path. */
static int *reach(int *trace, int edits, int k) {
  return &trace[edits * (edits + 1) / 2 + (k + edits) / 2];
}

/* Where the last of `edits` edits leaves a path on diagonal k, and which diagonal it came from. */
static int after_edit(int *trace, const side *a, const side *b, int edits, int k, int *from) {
  *from = 0;
  if (edits == 0) return 0;
  int added = k < edits ? *reach(trace, edits - 1, k + 1) : -1;
  int removed = k > -edits ? *reach(trace, edits - 1, k - 1) : -1;
  if (added - k > b->shared_count) added = -1;
  removed = removed >= 0 && removed < a->shared_count ? removed + 1 : -1;
  *from = removed > added ? k - 1 : k + 1;
  return removed > added ? removed : added;
}

/* Marks the lines that one search keeps, and drops those that it passed from `shared`. */
static void search(int *trace, side *a, side *b) {
  int best_edits = 0, best_k = 0, best = -1, from;
  for (int edits = 0; edits <= MAX_EDITS && best < a->shared_count + b->shared_count; edits++) {
    for (int k = -edits; k <= edits; k += 2) {
      int x = after_edit(trace, a, b, edits, k, &from);
      while (x >= 0 && x < a->shared_count && x - k < b->shared_count &&
             a->shared[x]->id == b->shared[x - k]->id)
        x++;
      *reach(trace, edits, k) = x;
      if (x >= 0 && 2 * x - k > best) best = 2 * x - k, best_edits = edits, best_k = k;
    }
  }
  for (int edits = best_edits, k = best_k; edits >= 0; edits--, k = from)
    for (int x = after_edit(trace, a, b, edits, k, &from); x < *reach(trace, edits, k); x++)
      a->shared[x]->kept = b->shared[x - k]->kept = true;
  int passed = *reach(trace, best_edits, best_k);
  a->shared += passed, a->shared_count -= passed;
  b->shared += passed - best_k, b->shared_count -= passed - best_k;
}

static bool changed(const side *s, int at) { return at < s->count && !s->lines[at].kept; }

static int count_kept(const side *a, const side *b, int x, int y) {
  int count = 0;
  while (x + count < a->count && !changed(a, x + count) && !changed(b, y + count)) count++;
  return count;
}

static void add_line(luaL_Buffer *out, char mark, const line *l) {
  luaL_addchar(out, mark);
  luaL_addlstring(out, l->text, (size_t)l->size);
  if (l->text[l->size - 1] != '\n') luaL_addstring(out, "\n\\ No newline at end of file\n");
}

static void add_range(luaL_Buffer *out, const char *before, int start, int end) {
  if (end - start == 1)
    lua_pushfstring(out->L, "%s%d", before, end);
  else
    lua_pushfstring(out->L, "%s%d,%d", before, start + (end > start), end - start);
  luaL_addvalue(out);
}

static void add_hunks(luaL_Buffer *out, const side *a, const side *b, int context) {
  for (int x = 0, y = 0;;) {
    int gap = count_kept(a, b, x, y);
    if (x + gap == a->count && y + gap == b->count) return;
    int end_x = x + gap, end_y = y + gap;
    if (gap > context) x = end_x - context, y = end_y - context;
    for (bool more = true; more;) {
      while (changed(a, end_x)) end_x++;
      while (changed(b, end_y)) end_y++;
      gap = count_kept(a, b, end_x, end_y);
      more = gap <= 2 * context && (changed(a, end_x + gap) || changed(b, end_y + gap));
      if (!more && gap > context) gap = context;
      end_x += gap, end_y += gap;
    }
    add_range(out, "@@ -", x, end_x);
    add_range(out, " +", y, end_y);
    luaL_addstring(out, " @@\n");
    while (x < end_x || y < end_y) {
      if (changed(a, x))
        add_line(out, '-', &a->lines[x++]);
      else if (changed(b, y))
        add_line(out, '+', &b->lines[y++]);
      else
        add_line(out, ' ', &a->lines[x++]), y++;
    }
  }
}

static const char *name_option(lua_State *L, const char *option) {
  return mh_data_option(L, OPTS, option) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
}

static int unified(lua_State *L) {
  lua_settop(L, OPTS);
  luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
  const char *old_name = name_option(L, "old_name"), *new_name = name_option(L, "new_name");
  lua_Integer context = mh_data_option(L, OPTS, "context") == LUA_TNIL ? 3 : lua_tointeger(L, -1);
  luaL_argcheck(L, context >= 0 && context < MAX_SIZE, OPTS, "the context is out of range");
  lua_newtable(L);
  int ids = lua_gettop(L), id_count = 0;
  side a = split(L, OLD_TEXT, ids, &id_count), b = split(L, NEW_TEXT, ids, &id_count);
  find_shared(L, &a, &b, id_count);
  find_shared(L, &b, &a, id_count);
  int edits = a.shared_count + b.shared_count;
  if (edits > MAX_EDITS) edits = MAX_EDITS;
  int *trace = allocate(L, (edits + 1) * (edits + 2) / 2, sizeof(int));
  while (a.shared_count > 0 && b.shared_count > 0) search(trace, &a, &b);

  luaL_Buffer out;
  luaL_buffinit(L, &out);
  if (old_name && new_name && !lua_rawequal(L, OLD_TEXT, NEW_TEXT)) {
    lua_pushfstring(L, "--- %s\n+++ %s\n", old_name, new_name);
    luaL_addvalue(&out);
  }
  add_hunks(&out, &a, &b, (int)context);
  luaL_pushresult(&out);
  return 1;
}

MH_EXPORT int luaopen_moonherd_core_diff(lua_State *L) {
  static const luaL_Reg functions[] = {{"unified", unified}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
