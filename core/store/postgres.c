/* moonherd.core.postgres: a non-blocking connection that sends each batch as one pipeline.
 * Only connecting is done on the thread pool, as libpq blocks on DNS. */
#include <libpq-fe.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "store/statement.h"
#include "threads/job.h"

static const mh_job_class CONNECTION;

/* From the server's pg_type, where they never change. */
enum { BOOL = 16, BYTEA = 17, INT8 = 20, INT2 = 21, INT4 = 23 };
enum { FLOAT4 = 700, FLOAT8 = 701, NUMERIC = 1700 };

enum { MAX_VALUES = 1000, NAP_MS = 5 };
enum { RESULTS = 1, FAILURE = 2 }; /* User values: what has come so far of the present batch. */

/* One wait for the socket. It lasts no longer, since any call of libpq may close that. */
typedef struct {
  uv_poll_t uv;
  struct connection *owner;
} socket_wait;

typedef struct connection {
  mh_job job;
  char *address;
  PGconn *pg;
  bool timed_out; /* While connecting. */
  socket_wait *wait;
  PGresult *result;     /* Held here while Lua allocates, which may raise. */
  unsigned char *bytes; /* Likewise. */
} connection;

static void ignore_notice(void *argument, const char *message) { (void)argument, (void)message; }

/* 0 for no limit. */
static long connect_timeout_ms(PGconn *pg) {
  PQconninfoOption *options = PQconninfo(pg);
  long seconds = 0;
  for (PQconninfoOption *it = options; it && it->keyword; it++)
    if (it->val && strcmp(it->keyword, "connect_timeout") == 0) seconds = strtol(it->val, NULL, 10);
  PQconninfoFree(options);
  return seconds > 0 && seconds < INT_MAX / 1000 ? seconds * 1000 : 0;
}

/* libpq's own loop cannot be left early, and the process cannot end before this thread does. */
static void finish_connecting(connection *c) {
  long limit = connect_timeout_ms(c->pg), waited = 0;
  PostgresPollingStatusType wanted = PGRES_POLLING_WRITING;
  while (PQstatus(c->pg) != CONNECTION_BAD && wanted != PGRES_POLLING_OK && !c->job.abandoned) {
    struct pollfd watched = {PQsocket(c->pg), wanted == PGRES_POLLING_READING ? POLLIN : POLLOUT,
                             0};
    if (poll(&watched, 1, NAP_MS) > 0) {
      wanted = PQconnectPoll(c->pg);
      waited = 0;
    } else if (limit && (waited += NAP_MS) >= limit) {
      c->timed_out = true;
      shutdown(watched.fd, SHUT_RDWR); /* libpq then gives this address up. */
    }
  }
}

static void connect_blocking(mh_work *work) {
  connection *c = (connection *)work;
  /* The URL beats what comes before it. */
  const char *const keys[] = {"connect_timeout",
                              "keepalives_idle",
                              "tcp_user_timeout",
                              "fallback_application_name",
                              "dbname",
                              "client_encoding",
                              NULL};
  const char *const values[] = {"10", "20", "60000", "moonherd", c->address, "UTF8", NULL};
  c->pg = PQconnectStartParams(keys, values, true);
  finish_connecting(c);
  if (PQstatus(c->pg) != CONNECTION_OK) return;
  c->timed_out = false;
  PQsetNoticeProcessor(c->pg, ignore_notice, NULL);
  PQsetnonblocking(c->pg, true);
  PQenterPipelineMode(c->pg);
}

static void end_wait(connection *c) {
  if (c->wait) mh_handle_free(c->wait);
  c->wait = NULL;
}

static void on_ready(uv_poll_t *poll, int status, int events) {
  connection *c = ((socket_wait *)poll)->owner;
  (void)status, (void)events;
  end_wait(c);
  mh_wake(&c->job.waker);
}

static void begin_wait(lua_State *L, connection *c, int events) {
  uv_loop_t *loop = mh_loop(L);
  socket_wait *wait = calloc(1, sizeof *wait);
  if (!wait || uv_poll_init(loop, &wait->uv, PQsocket(c->pg)) < 0) {
    free(wait);
    luaL_error(L, "cannot watch the connection to PostgreSQL");
    return;
  }
  wait->owner = c;
  c->wait = wait;
  uv_poll_start(&wait->uv, events, on_ready);
}

static void connection_clear(mh_job *job) {
  connection *c = (connection *)job;
  free(c->address);
  end_wait(c);
  PQclear(c->result);
  PQfreemem(c->bytes);
  PQfinish(c->pg);
}

static connection *check_connected(lua_State *L) {
  connection *c = mh_job_check(L, &CONNECTION);
  luaL_argcheck(L, !c->job.working, 1, "it is still connecting");
  end_wait(c);
  return c;
}

static int push_failure(lua_State *L, const connection *c) {
  lua_pushboolean(L, false);
  lua_pushstring(L, c->timed_out ? "it did not answer in time" : PQerrorMessage(c->pg));
  return 2;
}

static int connection_status(lua_State *L) {
  connection *c = mh_job_check(L, &CONNECTION);
  if (c->job.working) return 0;
  /* Twice, because a server that leaves says why before it closes the socket. */
  for (int i = 0; i < 2 && !c->wait; i++)
    if (PQstatus(c->pg) != CONNECTION_OK || !PQconsumeInput(c->pg)) return push_failure(L, c);
  lua_pushboolean(L, true);
  return 1;
}

static bool send_statement(lua_State *L, PGconn *pg) {
  Oid types[MAX_VALUES];
  const char *values[MAX_VALUES];
  int sizes[MAX_VALUES], binary[MAX_VALUES];
  unsigned char numbers[MAX_VALUES][8];
  int count = mh_statement_count(L);
  if (count > MAX_VALUES) luaL_error(L, "a statement takes at most %d values", MAX_VALUES);
  for (int i = 0; i < count; i++) {
    static const Oid type_of[] = {[MH_INTEGER] = INT8, [MH_FLOAT] = FLOAT8, [MH_BYTES] = BYTEA};
    mh_value value = mh_statement_value(L, i + 1);
    if (value.kind == MH_INTEGER || value.kind == MH_FLOAT) {
      lua_Unsigned bits = (lua_Unsigned)value.integer; /* A float's too, through the union. */
      for (int byte = 7; byte >= 0; byte--, bits >>= 8) numbers[i][byte] = bits & 0xff;
      value.bytes = (const char *)numbers[i];
      value.size = sizeof numbers[i];
    }
    if (value.size > INT_MAX) luaL_error(L, "a value is too large to store");
    types[i] = type_of[value.kind];
    values[i] = value.bytes;
    sizes[i] = (int)value.size;
    binary[i] = value.kind != MH_TEXT;
  }
  const char *sql = mh_statement_value(L, 0).bytes;
  return PQsendQueryParams(pg, sql, count, types, values, sizes, binary, false);
}

static int connection_send(lua_State *L) {
  connection *c = check_connected(L);
  luaL_checktype(L, 2, LUA_TTABLE);
  lua_newtable(L);
  lua_setiuservalue(L, 1, RESULTS);
  lua_pushnil(L);
  lua_setiuservalue(L, 1, FAILURE);
  for (int i = 1; lua_rawgeti(L, 2, i) != LUA_TNIL; i++, lua_pop(L, 1))
    if (!send_statement(L, c->pg)) return push_failure(L, c);
  return PQpipelineSync(c->pg) ? 0 : push_failure(L, c);
}

static void push_cell(lua_State *L, connection *c, int row, int column) {
  const char *text = PQgetvalue(c->result, row, column);
  size_t size;
  switch (PQftype(c->result, column)) {
  case BOOL:
    lua_pushinteger(L, *text == 't');
    break;
  case INT2:
  case INT4:
  case INT8:
  case NUMERIC:
    if (!lua_stringtonumber(L, text)) lua_pushstring(L, text);
    break;
  case FLOAT4:
  case FLOAT8:
    lua_pushnumber(L, strtod(text, NULL));
    break;
  case BYTEA:
    PQfreemem(c->bytes);
    c->bytes = PQunescapeBytea((const unsigned char *)text, &size);
    if (!c->bytes) luaL_error(L, "out of memory");
    lua_pushlstring(L, (const char *)c->bytes, size);
    break;
  default:
    lua_pushlstring(L, text, (size_t)PQgetlength(c->result, row, column));
  }
}

static void push_rows(lua_State *L, connection *c) {
  int rows = PQntuples(c->result), columns = PQnfields(c->result);
  lua_createtable(L, rows, 1);
  for (int row = 0; row < rows; row++) {
    lua_createtable(L, 0, columns);
    for (int column = 0; column < columns; column++) {
      if (PQgetisnull(c->result, row, column)) continue;
      push_cell(L, c, row, column);
      lua_setfield(L, -2, PQfname(c->result, column));
    }
    lua_rawseti(L, -2, row + 1);
  }
  bool only_read = strncmp(PQcmdStatus(c->result), "SELECT", strlen("SELECT")) == 0;
  lua_pushinteger(L, only_read ? 0 : strtoll(PQcmdTuples(c->result), NULL, 10));
  lua_setfield(L, -2, "changed");
}

static int connection_results(lua_State *L) {
  connection *c = check_connected(L);
  if (!PQconsumeInput(c->pg)) return push_failure(L, c);
  lua_settop(L, 1);
  lua_getiuservalue(L, 1, RESULTS);
  for (;;) {
    int unsent = PQflush(c->pg); /* It may read as well, so it comes before PQisBusy. */
    if (unsent < 0 || PQstatus(c->pg) != CONNECTION_OK) return push_failure(L, c);
    if (PQisBusy(c->pg)) {
      begin_wait(L, c, UV_READABLE | (unsent ? UV_WRITABLE : 0));
      return 0;
    }
    PQclear(c->result);
    c->result = PQgetResult(c->pg);
    if (!c->result) continue; /* The end of one statement. */
    ExecStatusType status = PQresultStatus(c->result);
    if (status == PGRES_PIPELINE_SYNC) break;
    if (status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK) {
      push_rows(L, c);
      lua_rawseti(L, 2, (lua_Integer)lua_rawlen(L, 2) + 1);
    } else if (status != PGRES_PIPELINE_ABORTED) {
      /* Not the detail, which quotes the row. */
      const char *message = PQresultErrorField(c->result, PG_DIAG_MESSAGE_PRIMARY);
      lua_pushstring(L, message ? message : PQresultErrorMessage(c->result));
      lua_setiuservalue(L, 1, FAILURE);
    }
  }
  lua_pushboolean(L, false);
  if (lua_getiuservalue(L, 1, FAILURE) != LUA_TNIL) return 2;
  lua_settop(L, 2);
  return 1;
}

static int connection_notified(lua_State *L) {
  connection *c = check_connected(L);
  bool notified = !PQconsumeInput(c->pg);
  for (PGnotify *notification; (notification = PQnotifies(c->pg)); notified = true)
    PQfreemem(notification);
  if (!notified) begin_wait(L, c, UV_READABLE);
  lua_pushboolean(L, notified);
  return 1;
}

static int connection_backend_pid(lua_State *L) {
  lua_pushinteger(L, PQbackendPID(check_connected(L)->pg));
  return 1;
}

static const luaL_Reg METHODS[] = {{"backend_pid", connection_backend_pid},
                                   {"status", connection_status},
                                   {"send", connection_send},
                                   {"results", connection_results},
                                   {"notified", connection_notified},
                                   {NULL, NULL}};
static const mh_job_class CONNECTION = {.name = "moonherd.PostgresConnection",
                                        .methods = METHODS,
                                        .size = sizeof(connection),
                                        .uservalues = FAILURE,
                                        .clear = connection_clear};

static int start_connecting(lua_State *L) {
  const char *url = luaL_checkstring(L, 1);
  connection *c = mh_job_new(L, &CONNECTION);
  c->address = strdup(url);
  if (!c->address) return luaL_error(L, "out of memory");
  mh_job_start(&c->job, connect_blocking);
  return 1;
}

/* Gives whether it is valid, and its password. libpq's own complaint would quote all of it. */
static int read_url(lua_State *L) {
  PQconninfoOption *options = PQconninfoParse(luaL_checkstring(L, 1), NULL);
  lua_pushboolean(L, options != NULL);
  const PQconninfoOption *option = options;
  while (option && option->keyword && strcmp(option->keyword, "password") != 0) option++;
  lua_pushstring(L, option ? option->val : NULL);
  PQconninfoFree(options);
  return 2;
}

MH_EXPORT int luaopen_moonherd_core_postgres(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"connect", start_connecting}, {"read_url", read_url}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
