/* moonherd.core.threads: runs a Lua function on the pool, in a Lua state of its own. */
#include <lualib.h>
#include <pthread.h>
#include <stdlib.h>

#include "threads/copy.h"
#include "threads/job.h"

static const mh_job_class JOB;

typedef struct {
  mh_job job;
  mh_buffer input;  /* package.path, package.cpath, the function's bytecode, its arguments. */
  mh_buffer output; /* What it returned, or the text of its error. */
  bool ok;

  pthread_mutex_t lock; /* Guards `worker`, and the freeing of its memory. */
  lua_State *worker;
} job;

static void job_clear(mh_job *base) {
  job *j = (job *)base;
  mh_buffer_free(&j->input);
  mh_buffer_free(&j->output);
  pthread_mutex_destroy(&j->lock);
}

enum { INSTRUCTIONS_PER_LOOK = 10000 };

/* Once it has raised it does so at every instruction, so that no pcall can hold it. */
static void stop_hook(lua_State *L, lua_Debug *activation) {
  (void)activation;
  void *owner;
  lua_getallocf(L, &owner);
  if (!((job *)owner)->job.abandoned) return;
  lua_sethook(L, stop_hook, LUA_MASKCOUNT, 1);
  luaL_error(L, "cancelled");
}

/* A hook slows code down, so the worker's own gets one only when it is to stop. But that does not
 * reach its coroutines, which must look for themselves. */
static int make_coroutine(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushvalue(L, 1);
  lua_call(L, 1, 1);
  int made = lua_gettop(L);
  lua_getupvalue(L, made, 1); /* What `wrap` gives holds its coroutine there. */
  lua_sethook(lua_tothread(L, -1), stop_hook, LUA_MASKCOUNT, INSTRUCTIONS_PER_LOOK);
  lua_settop(L, made);
  return 1;
}

static void watch_coroutines(lua_State *L, const char *maker) {
  lua_getglobal(L, "coroutine");
  lua_getfield(L, -1, maker);
  lua_pushcclosure(L, make_coroutine, 1);
  lua_setfield(L, -2, maker);
  lua_pop(L, 1);
}

/* lua_sethook is made to be called at any moment, but by a signal handler, while the state stands
 * still. It walks the call frames, so from here it is safe only while none can be freed. */
static void job_interrupt(mh_job *base) {
  job *j = (job *)base;
  pthread_mutex_lock(&j->lock);
  if (j->worker) lua_sethook(j->worker, stop_hook, LUA_MASKCOUNT, 1);
  pthread_mutex_unlock(&j->lock);
}

static void *allocate(void *owner, void *old, size_t old_size, size_t size) {
  (void)old_size;
  if (size > 0) return realloc(old, size);
  job *j = owner;
  pthread_mutex_lock(&j->lock);
  free(old);
  pthread_mutex_unlock(&j->lock);
  return NULL;
}

static int call_function(lua_State *L) {
  job *j = lua_touserdata(L, 1);
  luaL_openlibs(L);
  watch_coroutines(L, "create");
  watch_coroutines(L, "wrap");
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
  bool wanted = !j->job.abandoned;
  pthread_mutex_unlock(&j->lock);
  return wanted;
}

static void job_run(mh_work *work) {
  job *j = (job *)work;
  lua_State *L = lua_newstate(allocate, j);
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

static int job_result(lua_State *L) {
  job *j = mh_job_check(L, &JOB);
  if (j->job.working) return 0;
  lua_pushboolean(L, j->ok);
  if (j->ok) return 1 + mh_copy_in(L, &j->output);
  if (j->output.size == 0)
    lua_pushliteral(L, "the thread could not start");
  else
    lua_pushlstring(L, mh_buffer_bytes(&j->output), j->output.size);
  return 2;
}

static const luaL_Reg METHODS[] = {{"result", job_result}, {NULL, NULL}};
static const mh_job_class JOB = {.name = "moonherd.ThreadJob",
                                 .methods = METHODS,
                                 .size = sizeof(job),
                                 .clear = job_clear,
                                 .interrupt = job_interrupt};

static int start(lua_State *L) {
  for (int i = 1; i <= 3; i++) luaL_checkstring(L, i);
  job *j = mh_job_new(L, &JOB);
  pthread_mutex_init(&j->lock, NULL);
  lua_insert(L, 1);
  mh_copy_out(L, 2, &j->input);
  mh_job_start(&j->job, job_run);
  lua_settop(L, 1);
  return 1;
}

MH_EXPORT int luaopen_moonherd_core_threads(lua_State *L) {
  static const luaL_Reg functions[] = {{"start", start}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
