/* moonherd.core.sqlite: a connection that runs batches of statements on the thread pool.
 *
 * Batches and their results cross to the worker and back as flat runs of values:
 *   input:  for each statement, its SQL, the number of its values, and those
 *   output: for each statement, the number of columns, their names, each row after a 1,
 *           a 0, and the number of rows changed */
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

#include "store/statement.h"
#include "support/buffer.h"
#include "threads/job.h"

static const mh_job_class CONNECTION;

enum { LONGEST_NAP_MS = 8, STEPS_BETWEEN_CHECKS = 10000 };

typedef struct {
  mh_job job;
  char *address;
  int patience_ms;
  bool keeps_log;
  sqlite3 *db;
  mh_buffer input, output;
  int status, waited_ms;
  char failure[512];
} connection;

static bool put(mh_buffer *buffer, mh_value value) {
  return mh_buffer_append(buffer, &value, sizeof value) &&
         (value.kind < MH_TEXT || value.size == 0 ||
          mh_buffer_append(buffer, value.bytes, value.size));
}

static bool put_integer(mh_buffer *buffer, lua_Integer integer) {
  return put(buffer, (mh_value){.kind = MH_INTEGER, .integer = integer});
}

static mh_value take(const char **at) {
  mh_value value;
  memcpy(&value, *at, sizeof value);
  value.bytes = *at += sizeof value;
  if (value.kind >= MH_TEXT) *at += value.size;
  return value;
}

static int is_abandoned(void *argument) { return ((connection *)argument)->job.abandoned; }

/* SQLite cannot sleep on another process's lock, so this naps. Returns whether to try again. */
static int wait_for_lock(void *argument, int tries) {
  connection *c = argument;
  if (c->job.abandoned || c->waited_ms >= c->patience_ms) return false;
  c->waited_ms += sqlite3_sleep(tries < LONGEST_NAP_MS ? tries + 1 : LONGEST_NAP_MS);
  return true;
}

static int bind_value(sqlite3_stmt *statement, int number, mh_value value) {
  switch (value.kind) {
  case MH_INTEGER:
    return sqlite3_bind_int64(statement, number, value.integer);
  case MH_FLOAT:
    return sqlite3_bind_double(statement, number, value.number);
  case MH_TEXT:
    return sqlite3_bind_text64(statement, number, value.bytes, value.size, SQLITE_STATIC,
                               SQLITE_UTF8);
  case MH_BYTES:
    return sqlite3_bind_blob64(statement, number, value.bytes, value.size, SQLITE_STATIC);
  default:
    return sqlite3_bind_null(statement, number);
  }
}

static mh_value column(sqlite3_stmt *statement, int i) {
  switch (sqlite3_column_type(statement, i)) {
  case SQLITE_NULL:
    return (mh_value){.kind = MH_NULL};
  case SQLITE_INTEGER:
    return (mh_value){.kind = MH_INTEGER, .integer = sqlite3_column_int64(statement, i)};
  case SQLITE_FLOAT:
    return (mh_value){.kind = MH_FLOAT, .number = sqlite3_column_double(statement, i)};
  default: {
    const char *bytes = sqlite3_column_blob(statement, i);
    size_t size = (size_t)sqlite3_column_bytes(statement, i);
    return (mh_value){.kind = MH_BYTES, .bytes = bytes, .size = size};
  }
  }
}

static int execute(connection *c, sqlite3_stmt *statement) {
  sqlite3_int64 changed_before = sqlite3_total_changes64(c->db);
  int status;
  /* Turning WAL on gives up without asking the busy handler. */
  while ((status = sqlite3_step(statement)) == SQLITE_BUSY && sqlite3_get_autocommit(c->db) &&
         wait_for_lock(c, 0))
    sqlite3_reset(statement);

  int columns = sqlite3_column_count(statement);
  bool ok = put_integer(&c->output, columns);
  for (int i = 0; ok && i < columns; i++) {
    const char *name = sqlite3_column_name(statement, i);
    ok = name && put(&c->output, (mh_value){.kind = MH_TEXT, .bytes = name, .size = strlen(name)});
  }
  for (; ok && status == SQLITE_ROW; status = sqlite3_step(statement)) {
    ok = put_integer(&c->output, 1);
    for (int i = 0; ok && i < columns; i++) ok = put(&c->output, column(statement, i));
  }
  bool changed = sqlite3_total_changes64(c->db) != changed_before;
  ok = ok && put_integer(&c->output, 0) &&
       put_integer(&c->output, changed ? sqlite3_changes64(c->db) : 0);
  if (!ok) return SQLITE_NOMEM;
  return status == SQLITE_DONE ? sqlite3_reset(statement) : status;
}

static int open_database(connection *c) {
  int status =
      sqlite3_open_v2(c->address, &c->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
  if (status != SQLITE_OK) return status;
  sqlite3_db_config(c->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, (int)c->keeps_log, (int *)NULL);
  sqlite3_progress_handler(c->db, STEPS_BETWEEN_CHECKS, is_abandoned, c);
  return sqlite3_busy_handler(c->db, wait_for_lock, c);
}

/* SQLite says "disk I/O error" for a full disk as for a broken one, so errno's text is added. */
static void note_status(connection *c, int status) {
  bool explained = sqlite3_errcode(c->db) == status;
  int system_error = status == SQLITE_IOERR ? sqlite3_system_errno(c->db) : 0;
  char cause[64] = "";
  if (system_error) uv_strerror_r(uv_translate_sys_error(system_error), cause, sizeof cause);
  c->status = status;
  snprintf(c->failure, sizeof c->failure, "%s%s%s",
           explained ? sqlite3_errmsg(c->db) : sqlite3_errstr(status), *cause ? ": " : "", cause);
}

static void run_batch(mh_work *work) {
  connection *c = (connection *)work;
  const char *at = mh_buffer_bytes(&c->input), *end = at + c->input.size;
  sqlite3_stmt *statement = NULL;
  mh_value prepared = {.bytes = ""};
  int status = c->db ? SQLITE_OK : open_database(c);
  while (status == SQLITE_OK && at < end && !c->job.abandoned) {
    mh_value sql = take(&at);
    if (sql.size != prepared.size || memcmp(sql.bytes, prepared.bytes, sql.size) != 0) {
      sqlite3_finalize(statement);
      status = sqlite3_prepare_v2(c->db, sql.bytes, (int)sql.size, &statement, NULL);
      prepared = sql;
    }
    lua_Integer count = take(&at).integer;
    for (int i = 1; status == SQLITE_OK && i <= count; i++)
      status = bind_value(statement, i, take(&at));
    if (status == SQLITE_OK) status = execute(c, statement);
  }
  note_status(c, status);
  sqlite3_finalize(statement);
  mh_buffer_free(&c->input);
}

static void connection_clear(mh_job *job) {
  connection *c = (connection *)job;
  free(c->address);
  sqlite3_close(c->db);
  mh_buffer_free(&c->input);
  mh_buffer_free(&c->output);
}

static int connection_send(lua_State *L) {
  connection *c = mh_job_check(L, &CONNECTION);
  luaL_argcheck(L, !c->job.working, 1, "the connection is busy");
  luaL_checktype(L, 2, LUA_TTABLE);
  mh_buffer_free(&c->input);
  mh_buffer_free(&c->output);
  for (int i = 1; lua_rawgeti(L, 2, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
    int count = mh_statement_count(L);
    bool ok = put(&c->input, mh_statement_value(L, 0)) && put_integer(&c->input, count);
    for (int n = 1; ok && n <= count; n++) ok = put(&c->input, mh_statement_value(L, n));
    if (!ok) return luaL_error(L, "out of memory");
  }
  c->waited_ms = 0;
  mh_job_start(&c->job, run_batch);
  return 0;
}

static void push_value(lua_State *L, mh_value value) {
  if (value.kind == MH_NULL)
    lua_pushnil(L);
  else if (value.kind == MH_INTEGER)
    lua_pushinteger(L, value.integer);
  else if (value.kind == MH_FLOAT)
    lua_pushnumber(L, value.number);
  else
    lua_pushlstring(L, value.bytes, value.size);
}

static void push_rows(lua_State *L, const char **at) {
  int columns = (int)take(at).integer;
  luaL_checkstack(L, columns + 4, NULL);
  lua_newtable(L);
  int rows = lua_gettop(L);
  for (int i = 0; i < columns; i++) push_value(L, take(at));
  for (lua_Integer row = 1; take(at).integer; row++) {
    lua_createtable(L, 0, columns);
    for (int i = 1; i <= columns; i++) {
      lua_pushvalue(L, rows + i);
      push_value(L, take(at));
      lua_rawset(L, -3);
    }
    lua_rawseti(L, rows, row);
  }
  lua_settop(L, rows);
  push_value(L, take(at));
  lua_setfield(L, rows, "changed");
}

static int connection_results(lua_State *L) {
  connection *c = mh_job_check(L, &CONNECTION);
  if (c->job.working) return 0;
  if (!c->job.ran || c->status != SQLITE_OK) {
    lua_pushboolean(L, false);
    lua_pushstring(L, c->job.ran ? c->failure : "no thread could start");
    return 2;
  }
  lua_newtable(L);
  const char *at = mh_buffer_bytes(&c->output), *end = at + c->output.size;
  for (lua_Integer i = 1; at < end; i++) {
    push_rows(L, &at);
    lua_rawseti(L, -2, i);
  }
  mh_buffer_free(&c->output);
  return 1;
}

static const luaL_Reg METHODS[] = {
    {"send", connection_send}, {"results", connection_results}, {NULL, NULL}};
static const mh_job_class CONNECTION = {.name = "moonherd.SqliteConnection",
                                        .methods = METHODS,
                                        .size = sizeof(connection),
                                        .clear = connection_clear};

static int open_connection(lua_State *L) {
  const char *path = luaL_checkstring(L, 1);
  int patience_ms = (int)(luaL_checknumber(L, 2) * 1000);
  bool keeps_log = lua_toboolean(L, 3);
  connection *c = mh_job_new(L, &CONNECTION);
  c->patience_ms = patience_ms;
  c->keeps_log = keeps_log;
  c->address = strdup(path);
  return c->address ? 1 : luaL_error(L, "out of memory");
}

MH_EXPORT int luaopen_moonherd_core_sqlite(lua_State *L) {
  static const luaL_Reg functions[] = {{"open", open_connection}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
