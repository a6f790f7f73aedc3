#include "threads/job.h"

#include <stdlib.h>

static void job_free(mh_job *job) {
  job->type->clear(job);
  free(job);
}

void *mh_job_check(lua_State *L, const mh_job_class *type) {
  mh_job *job = *(mh_job **)luaL_checkudata(L, 1, type->name);
  luaL_argcheck(L, job, 1, "it is closed");
  return job;
}

static const mh_job_class *own_class(lua_State *L) {
  return lua_touserdata(L, lua_upvalueindex(1));
}

static int job_watch(lua_State *L) {
  mh_job *job = mh_job_check(L, own_class(L));
  mh_waker_set(L, &job->waker, 2);
  return 0;
}

static int job_close(lua_State *L) {
  mh_job **box = luaL_checkudata(L, 1, own_class(L)->name), *job = *box;
  if (!job) return 0;
  *box = NULL;
  mh_waker_clear(&job->waker);
  job->abandoned = true;
  if (!job->working)
    job_free(job);
  else if (job->type->interrupt)
    job->type->interrupt(job);
  return 0;
}

static void set_functions(lua_State *L, const mh_job_class *type, const luaL_Reg *functions) {
  lua_pushlightuserdata(L, (void *)type);
  luaL_setfuncs(L, functions, 1);
}

static void define_class(lua_State *L, const mh_job_class *type) {
  static const luaL_Reg metamethods[] = {{"__gc", job_close}, {"__close", job_close}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"watch", job_watch}, {"close", job_close}, {NULL, NULL}};
  if (luaL_newmetatable(L, type->name)) {
    set_functions(L, type, metamethods);
    lua_newtable(L);
    set_functions(L, type, methods);
    luaL_setfuncs(L, type->methods, 0);
    lua_setfield(L, -2, "__index");
  }
  lua_pop(L, 1);
}

void *mh_job_new(lua_State *L, const mh_job_class *type) {
  /* Made first, the pool is finalized last, so it waits for no work that we could abandon. */
  mh_pool *pool = mh_pool_of(L, MH_POOL_BLOCKING);
  define_class(L, type);
  mh_job **box =
      mh_object_new(L, &(mh_class){.name = type->name}, sizeof(mh_job *), type->uservalues);
  mh_job *job = *box = calloc(1, type->size);
  if (!job) return luaL_error(L, "out of memory"), NULL;
  job->pool = pool;
  job->type = type;
  return job;
}

static void on_done(mh_work *work, bool ran) {
  mh_job *job = (mh_job *)work;
  job->working = false;
  job->ran = ran;
  if (job->abandoned)
    job_free(job);
  else
    mh_wake(&job->waker);
}

void mh_job_start(mh_job *job, void (*run)(mh_work *work)) {
  job->work = (mh_work){.run = run, .done = on_done};
  job->working = true;
  if (!mh_pool_submit(job->pool, &job->work)) on_done(&job->work, false);
}
