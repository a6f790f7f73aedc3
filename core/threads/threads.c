/* moonherd.core.threads: runs a Lua function on the pool, in a Lua state of its own. */
#include <lualib.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "support/class.h"
#include "support/waker.h"
#include "threads/copy.h"
#include "threads/pool.h"

#define JOB "moonherd.ThreadJob"

typedef struct {
  mh_work work;
  mh_waker waker;
  mh_buffer input;  /* package.path, package.cpath, the function's bytecode, its arguments. */
  mh_buffer output; /* What it returned, or the text of its error. */
  bool ok, running, abandoned;

  pthread_mutex_t lock; /* Guards `worker` and the setting of `abandoned`. */
  lua_State *worker;
} job;

static void job_free(job *j) {
  mh_buffer_free(&j->input);
  mh_buffer_free(&j->output);
  pthread_mutex_destroy(&j->lock);
  free(j);
}

static void stop_hook(lua_State *L, lua_Debug *activation) {
  (void)activation;
  luaL_error(L, "cancelled");
}

static int call_function(lua_State *L) {
  job *j = lua_touserdata(L, 1);
  luaL_openlibs(L);
  lua_getglobal(L, "package");
  int arguments = mh_copy_in(L, &j->input) - 3;
  lua_pushvalue(L, 3);
  lua_setfield(L, 2, "path");
  lua_pushvalue(L, 4);
  lua_setfield(L, 2, "cpath");
  size_t size;
  const char *bytecode = lua_tolstring(L, 5, &size);
  if (luaL_loadbufferx(L, bytecode, size, "=thread", "b") != LUA_OK) return lua_error(L);
  lua_replace(L, 5);
  lua_call(L, arguments, LUA_MULTRET);
  mh_copy_out(L, 5, &j->output);
  return 0;
}

static int error_text(lua_State *L) {
  luaL_tolstring(L, 1, NULL);
  return 1;
}

/* Returns whether the result is still wanted. */
static bool set_worker(job *j, lua_State *worker) {
  pthread_mutex_lock(&j->lock);
  j->worker = worker;
  bool wanted = !j->abandoned;
  pthread_mutex_unlock(&j->lock);
  return wanted;
}

static void job_run(mh_work *work) {
  job *j = (job *)work;
  lua_State *L = luaL_newstate();
  if (!L) return;
  lua_pushcfunction(L, error_text);
  lua_pushcfunction(L, call_function);
  lua_pushlightuserdata(L, j);
  if (set_worker(j, L)) {
    j->ok = lua_pcall(L, 1, 0, 1) == LUA_OK;
    if (!j->ok) {
      size_t size = 0;
      const char *message = lua_tolstring(L, -1, &size);
      mh_buffer_free(&j->output);
      mh_buffer_append(&j->output, message, size);
    }
  }
  set_worker(j, NULL);
  lua_close(L);
}

static void job_done(mh_work *work, bool ran) {
  job *j = (job *)work;
  (void)ran;
  j->running = false;
  if (j->abandoned)
    job_free(j);
  else
    mh_wake(&j->waker);
}

static job *check_job(lua_State *L) {
  job *j = *(job **)luaL_checkudata(L, 1, JOB);
  luaL_argcheck(L, j, 1, "the job is closed");
  return j;
}

static int job_watch(lua_State *L) {
  mh_waker_set(L, &check_job(L)->waker, 2);
  return 0;
}

static int job_result(lua_State *L) {
  job *j = check_job(L);
  if (j->running) return 0;
  lua_pushboolean(L, j->ok);
  if (j->ok) return 1 + mh_copy_in(L, &j->output);
  if (j->output.size == 0)
    lua_pushliteral(L, "the thread could not start");
  else
    lua_pushlstring(L, mh_buffer_bytes(&j->output), j->output.size);
  return 2;
}

static int job_close(lua_State *L) {
  job **box = luaL_checkudata(L, 1, JOB);
  job *j = *box;
  if (!j) return 0;
  *box = NULL;
  mh_waker_clear(&j->waker);
  if (!j->running) return job_free(j), 0;
  pthread_mutex_lock(&j->lock);
  j->abandoned = true;
  /* The one call that Lua allows on a state that is running elsewhere. */
  if (j->worker) lua_sethook(j->worker, stop_hook, LUA_MASKCOUNT, 1);
  pthread_mutex_unlock(&j->lock);
  return 0;
}

static int start(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", job_close}, {"__close", job_close}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"watch", job_watch}, {"result", job_result}, {NULL, NULL}};
  static const mh_class type = {JOB, metamethods, methods};
  for (int i = 1; i <= 3; i++) luaL_checkstring(L, i);
  mh_pool *pool = mh_pool_of(L);
  job **box = mh_object_new(L, &type, sizeof(job *), 0);
  lua_insert(L, 1);
  job *j = calloc(1, sizeof *j);
  if (!j) return luaL_error(L, "out of memory");
  pthread_mutex_init(&j->lock, NULL);
  *box = j;
  mh_copy_out(L, 2, &j->input);
  j->work = (mh_work){.run = job_run, .done = job_done};
  j->running = true;
  mh_pool_submit(pool, &j->work);
  lua_settop(L, 1);
  return 1;
}

MH_EXPORT int luaopen_moonherd_core_threads(lua_State *L) {
  static const luaL_Reg functions[] = {{"start", start}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
