/* moonherd.core.process: a local program as a Stream. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/class.h"
#include "transport/stream.h"

enum { READ_SIZE = 64 << 10, LAST_READS = 32 };

typedef struct process process;

typedef struct {
  uv_poll_t uv;
  process *owner;
  int fd; /* -1 once closed. */
} port;

struct process {
  uv_process_t uv;
  port ports[3];     /* By the child's descriptor. */
  int handles;       /* It is freed when libuv has let go of the last. */
  bool own_group;    /* Signals go to its whole process group. */
  mh_stream *stream; /* NULL once abandoned; the child is still reaped. */
  process *next, **back;
};

static const struct {
  int number;
  const char *name;
} SIGNALS[] = {{SIGHUP, "HUP"},   {SIGINT, "INT"},   {SIGQUIT, "QUIT"}, {SIGILL, "ILL"},
               {SIGABRT, "ABRT"}, {SIGBUS, "BUS"},   {SIGFPE, "FPE"},   {SIGKILL, "KILL"},
               {SIGUSR1, "USR1"}, {SIGSEGV, "SEGV"}, {SIGUSR2, "USR2"}, {SIGPIPE, "PIPE"},
               {SIGALRM, "ALRM"}, {SIGTERM, "TERM"}, {0, "unknown"}};

static void release(process *p) {
  if (--p->handles == 0) free(p);
}
static void on_port_closed(uv_handle_t *handle) { release(((port *)handle)->owner); }
static void on_process_closed(uv_handle_t *handle) { release((process *)handle); }

static void close_port(port *it) {
  if (it->fd < 0) return;
  uv_close((uv_handle_t *)&it->uv, on_port_closed);
  close(it->fd);
  it->fd = -1;
}

static void abandon(void *link) {
  process *p = link;
  p->stream = NULL;
  for (int i = 0; i < 3; i++) close_port(&p->ports[i]);
}

static void destroy(process *p, mh_ending ending) {
  if (p->stream) mh_stream_end(p->stream, ending);
  abandon(p);
  *p->back = p->next;
  if (p->next) p->next->back = p->back;
  uv_close((uv_handle_t *)&p->uv, on_process_closed);
}

/* Returns whether it got bytes. */
static bool read_port(process *p, mh_channel channel) {
  port *from = &p->ports[1 + channel];
  char bytes[READ_SIZE];
  ssize_t count = from->fd < 0 ? 0 : read(from->fd, bytes, sizeof bytes);
  if (count > 0) mh_stream_receive(p->stream, channel, bytes, (size_t)count);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) close_port(from);
  return count > 0;
}

static void write_input(process *p) {
  mh_buffer *input = &p->stream->input;
  port *to = &p->ports[0];
  if (input->size > 0 && to->fd >= 0) {
    ssize_t count = send(to->fd, mh_buffer_bytes(input), input->size, MSG_NOSIGNAL);
    if (count > 0) mh_stream_sent(p->stream, (size_t)count);
    if (count < 0 && errno != EAGAIN && errno != EINTR) close_port(to);
  }
  if (to->fd < 0) mh_stream_sent(p->stream, input->size);
  if (input->size == 0 && p->stream->input_ended) close_port(to);
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void watch_port(port *it, bool wanted, int event) {
  if (it->fd < 0 || wanted == uv_is_active((uv_handle_t *)&it->uv)) return;
  if (wanted)
    uv_poll_start(&it->uv, event, on_ready);
  else
    uv_poll_stop(&it->uv);
}

static void resume(void *link) {
  process *p = link;
  write_input(p);
  watch_port(&p->ports[0], p->stream->input.size > 0, UV_WRITABLE);
  for (int i = 1; i < 3; i++) watch_port(&p->ports[i], mh_stream_has_room(p->stream), UV_READABLE);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
  (void)status, (void)events; /* The read or write meets the same error. */
  port *it = (port *)poll;
  process *p = it->owner;
  if (it != &p->ports[0]) read_port(p, it == &p->ports[1] ? MH_STDOUT : MH_STDERR);
  resume(p);
}

static void on_exit_status(uv_process_t *child, int64_t status, int signal) {
  process *p = (process *)child;
  /* All that it wrote is in the pipes by now. A daemon may hold them, so EOF is not awaited. */
  for (mh_channel channel = MH_STDOUT; p->stream && channel <= MH_STDERR; channel++)
    for (int i = 0; i < LAST_READS && read_port(p, channel);) i++;
  size_t known = 0;
  while (SIGNALS[known].number && SIGNALS[known].number != signal) known++;
  destroy(p, signal ? (mh_ending){.exit_code = -1, .signal = SIGNALS[known].name}
                    : (mh_ending){.exit_code = (int)status});
}

static void send_signal(void *link, const char *name) {
  process *p = link;
  for (size_t i = 0; SIGNALS[i].number; i++)
    if (!strcmp(SIGNALS[i].name, name))
      kill(p->own_group ? -p->uv.pid : p->uv.pid, SIGNALS[i].number);
}

static int children_gc(lua_State *L) {
  process **first = lua_touserdata(L, 1);
  while (*first) destroy(*first, (mh_ending){.exit_code = -1, .failure = "Lua is closing"});
  return 0;
}

/* The processes not yet reaped, so that closing the Lua state frees them. */
static process **children_of(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", children_gc}, {NULL, NULL}};
  static const mh_class type = {"moonherd.Children", metamethods, NULL};
  bool fresh;
  return mh_singleton(L, &type, sizeof(process *), &fresh);
}

/* Leaves the array on the stack. The table at `index` anchors the strings. */
static char **check_strings(lua_State *L, int index) {
  luaL_checktype(L, index, LUA_TTABLE);
  size_t count = lua_rawlen(L, index);
  char **strings = lua_newuserdatauv(L, (count + 1) * sizeof(char *), 0);
  for (size_t i = 0; i < count; i++) {
    size_t size;
    if (lua_rawgeti(L, index, (lua_Integer)i + 1) != LUA_TSTRING) luaL_error(L, "expected strings");
    strings[i] = (char *)lua_tolstring(L, -1, &size);
    if (strlen(strings[i]) != size) luaL_error(L, "a program's argument cannot hold a NUL byte");
    lua_pop(L, 1);
  }
  strings[count] = NULL;
  return strings;
}

/* ends[i][0] is ours and ends[i][1] the child's. Stdin is a socket, because only send() can be
 * told not to raise SIGPIPE, and a module may not ignore that signal for its host program. */
static int open_ends(int ends[3][2]) {
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends[0]) || pipe2(ends[1], O_CLOEXEC) ||
      pipe2(ends[2], O_CLOEXEC))
    return -errno;
  return 0;
}

static int start(process *p, uv_loop_t *loop, uv_process_options_t options) {
  int ends[3][2] = {{-1, -1}, {-1, -1}, {-1, -1}};
  int rc = open_ends(ends);
  uv_stdio_container_t stdio[3];
  for (int i = 0; i < 3; i++) stdio[i] = (uv_stdio_container_t){UV_INHERIT_FD, {.fd = ends[i][1]}};
  options.stdio = stdio;
  options.stdio_count = 3;
  if (rc == 0) {
    p->handles = 1; /* Even a failed uv_spawn leaves a handle to close. */
    rc = uv_spawn(loop, &p->uv, &options);
    uv_unref((uv_handle_t *)&p->uv); /* The scheduler keeps the loop running for a waiter. */
  }
  for (int i = 0; i < 3; i++) {
    if (ends[i][1] >= 0) close(ends[i][1]);
    p->ports[i] = (port){.owner = p, .fd = -1};
    if (rc == 0) rc = uv_poll_init(loop, &p->ports[i].uv, ends[i][0]);
    if (rc == 0) {
      uv_unref((uv_handle_t *)&p->ports[i].uv);
      p->ports[i].fd = ends[i][0];
      p->handles++;
    } else if (ends[i][0] >= 0) {
      close(ends[i][0]);
    }
  }
  return rc;
}

static int spawn(lua_State *L) {
  static const mh_stream_ops ops = {resume, send_signal, abandon};
  lua_settop(L, 2);
  uv_process_options_t options = {.exit_cb = on_exit_status, .flags = UV_PROCESS_DETACHED};
  options.args = check_strings(L, 1);
  options.file = options.args[0];
  luaL_argcheck(L, options.file, 1, "no program");
  if (!lua_isnil(L, 2)) {
    if (lua_getfield(L, 2, "cwd") != LUA_TNIL) options.cwd = luaL_checkstring(L, -1);
    lua_getfield(L, 2, "terminal");
    if (lua_toboolean(L, -1)) options.flags = 0;
  }
  uv_loop_t *loop = mh_loop(L);
  process **children = children_of(L);
  mh_stream *stream = mh_stream_new(L);
  process *p = calloc(1, sizeof *p);
  if (!p) return luaL_error(L, "out of memory");

  int rc = start(p, loop, options);
  mh_ending failed = {.exit_code = -1, .failure = rc ? uv_strerror(rc) : NULL, .unstarted = true};
  if (p->handles == 0) {
    free(p);
    mh_stream_end(stream, failed);
    return 1;
  }
  p->own_group = options.flags & UV_PROCESS_DETACHED;
  p->stream = stream;
  p->next = *children;
  p->back = children;
  if (p->next) p->next->back = &p->next;
  *children = p;
  mh_stream_attach(stream, &ops, p);
  if (rc < 0)
    destroy(p, failed);
  else
    resume(p);
  return 1;
}

MH_EXPORT int luaopen_moonherd_core_process(lua_State *L) {
  static const luaL_Reg functions[] = {{"spawn", spawn}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
