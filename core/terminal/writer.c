/* Writes to a descriptor whose reader may pause. A write that could block gets a thread, because
 * O_NONBLOCK would reach every process that shares the descriptor. */
#include "terminal/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/buffer.h"
#include "support/class.h"
#include "support/waker.h"

#define WRITER "moonherd.Writer"

enum { STACK_SIZE = 256 << 10, BULK = 256 << 10, WIDE_PIPE = 1 << 20 };

/* On the heap, since a thread that is stuck in a write outlives the Lua object. */
typedef struct {
  uv_async_t bell;
  mh_waker waker;
  int fd;
  mode_t type;
  mh_buffer text; /* The thread's, while it is busy. */
  uv_mutex_t lock;
  uv_cond_t finished;
  bool busy, abandoned, bell_closed; /* These and `error` are under the lock. */
  int error;
} writer;

/* Returns 0 or an errno. Another program may have made the descriptor non-blocking. */
static int write_all(int fd, const char *text, size_t size) {
  while (size > 0) {
    ssize_t written = write(fd, text, size);
    if (written >= 0) {
      text += written;
      size -= (size_t)written;
    } else if (errno == EAGAIN) {
      poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

int mh_push_errno(lua_State *L, int error) {
  int code = uv_translate_sys_error(error);
  lua_pushnil(L);
  lua_pushstring(L, uv_strerror(code));
  lua_pushstring(L, uv_err_name(code));
  return 3;
}

/* Whichever of the thread and the loop is the last to let go frees it. */
static void unlock_or_free(writer *w) {
  bool is_last = w->bell_closed && !w->busy;
  uv_mutex_unlock(&w->lock);
  if (!is_last) return;
  uv_cond_destroy(&w->finished);
  uv_mutex_destroy(&w->lock);
  mh_buffer_free(&w->text);
  free(w);
}

static void *write_in_thread(void *context) {
  writer *w = context;
  int error = write_all(w->fd, mh_buffer_bytes(&w->text), w->text.size);
  uv_mutex_lock(&w->lock);
  w->error = error;
  w->busy = false;
  uv_cond_signal(&w->finished);
  if (!w->abandoned) uv_async_send(&w->bell);
  unlock_or_free(w);
  return NULL;
}

static void start_thread(writer *w, const char *text, size_t size) {
  w->text.size = 0;
  w->error = mh_buffer_append(&w->text, text, size) ? 0 : ENOMEM;
  if (w->error) return;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_SIZE);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread;
  w->error = pthread_create(&thread, &attributes, write_in_thread, w);
  w->busy = !w->error;
  pthread_attr_destroy(&attributes);
}

/* A pipe that has any room takes PIPE_BUF bytes at once. A terminal promises nothing. */
static bool could_block(const writer *w, size_t size) {
  if (S_ISREG(w->type)) return false;
  struct pollfd writable = {.fd = w->fd, .events = POLLOUT};
  return S_ISCHR(w->type) ? isatty(w->fd) : size > PIPE_BUF || poll(&writable, 1, 0) != 1;
}

/* A reader that looks for the end of a long line, as grep does, starts over after each read. So
 * bulk should reach it in few. If the system says no, it is only slower. */
static void widen_pipe(const writer *w) {
#ifdef F_SETPIPE_SZ
  if (fcntl(w->fd, F_GETPIPE_SZ) < WIDE_PIPE) fcntl(w->fd, F_SETPIPE_SZ, WIDE_PIPE);
#else
  (void)w;
#endif
}

static writer *check_writer(lua_State *L) {
  writer *w = *(writer **)luaL_checkudata(L, 1, WRITER);
  luaL_argcheck(L, w, 1, "it is closed");
  return w;
}

static int writer_start(lua_State *L) {
  writer *w = check_writer(L);
  size_t size;
  const char *text = luaL_checklstring(L, 2, &size);
  if (S_ISFIFO(w->type) && size >= BULK) widen_pipe(w);
  uv_mutex_lock(&w->lock);
  bool is_free = !w->busy;
  if (is_free && could_block(w, size))
    start_thread(w, text, size);
  else if (is_free)
    w->error = write_all(w->fd, text, size);
  uv_mutex_unlock(&w->lock);
  luaL_argcheck(L, is_free, 1, "its last write has not ended");
  return 0;
}

static int writer_outcome(lua_State *L) {
  writer *w = check_writer(L);
  uint64_t nanoseconds = (uint64_t)(luaL_checknumber(L, 2) * 1e9);
  uv_mutex_lock(&w->lock);
  if (w->busy && nanoseconds > 0) uv_cond_timedwait(&w->finished, &w->lock, nanoseconds);
  bool busy = w->busy;
  int error = w->error;
  uv_mutex_unlock(&w->lock);
  if (!busy && error) return mh_push_errno(L, error);
  lua_pushboolean(L, !busy);
  return 1;
}

static int writer_watch(lua_State *L) {
  mh_waker_set(L, &check_writer(L)->waker, 2);
  return 0;
}

/* Not mh_wake, whose queue is run to its end before the loop does anything else. */
static int writer_ring(lua_State *L) {
  uv_async_send(&check_writer(L)->bell);
  return 0;
}

static void on_bell(uv_async_t *bell) { mh_wake(&((writer *)bell)->waker); }

static void on_bell_closed(uv_handle_t *bell) {
  writer *w = (writer *)bell;
  uv_mutex_lock(&w->lock);
  w->bell_closed = true;
  unlock_or_free(w);
}

static int writer_gc(lua_State *L) {
  writer **box = luaL_checkudata(L, 1, WRITER);
  writer *w = *box;
  if (!w) return 0;
  *box = NULL;
  mh_waker_clear(&w->waker);
  uv_mutex_lock(&w->lock);
  w->abandoned = true;
  uv_mutex_unlock(&w->lock);
  uv_close((uv_handle_t *)&w->bell, on_bell_closed);
  return 0;
}

int mh_writer_new(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", writer_gc}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"start", writer_start},
                                     {"outcome", writer_outcome},
                                     {"watch", writer_watch},
                                     {"ring", writer_ring},
                                     {NULL, NULL}};
  static const mh_class type = {WRITER, metamethods, methods};
  int fd = (int)luaL_checkinteger(L, 1);
  uv_loop_t *loop = mh_loop(L);
  writer **box = mh_object_new(L, &type, sizeof(writer *), 0);
  writer *w = calloc(1, sizeof *w);
  if (!w || uv_mutex_init(&w->lock) || uv_cond_init(&w->finished) ||
      uv_async_init(loop, &w->bell, on_bell)) {
    free(w);
    return luaL_error(L, "out of memory");
  }
  uv_unref((uv_handle_t *)&w->bell);
  struct stat status;
  w->fd = fd;
  w->type = fstat(fd, &status) == 0 ? status.st_mode : 0;
  *box = w;
  return 1;
}
