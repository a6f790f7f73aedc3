#include "store/link.h"

#include <stdlib.h>
#include <string.h>

static void link_free(mh_link *link) {
  link->clear(link);
  free(link->address);
  free(link);
}

void *mh_link_check(lua_State *L, const mh_class *type) {
  mh_link *link = *(mh_link **)luaL_checkudata(L, 1, type->name);
  luaL_argcheck(L, link, 1, "the connection is closed");
  return link;
}

static const mh_class *own_class(lua_State *L) { return lua_touserdata(L, lua_upvalueindex(1)); }

static int link_watch(lua_State *L) {
  mh_link *link = mh_link_check(L, own_class(L));
  mh_waker_set(L, &link->waker, 2);
  return 0;
}

static int link_close(lua_State *L) {
  mh_link **box = luaL_checkudata(L, 1, own_class(L)->name);
  mh_link *link = *box;
  if (!link) return 0;
  *box = NULL;
  mh_waker_clear(&link->waker);
  link->abandoned = true;
  if (!link->working) link_free(link);
  return 0;
}

static void add_shared_methods(lua_State *L, const mh_class *type) {
  static const luaL_Reg methods[] = {{"watch", link_watch}, {"close", link_close}, {NULL, NULL}};
  mh_class_push(L, type);
  lua_getfield(L, -1, "__index");
  lua_pushlightuserdata(L, (void *)type);
  luaL_setfuncs(L, methods, 1);
  lua_getfield(L, -1, "close");
  lua_setfield(L, -3, "__gc");
  lua_pop(L, 2);
}

void *mh_link_new(lua_State *L, const mh_class *type, size_t size, void (*clear)(mh_link *)) {
  const char *address = luaL_checkstring(L, 1);
  /* Made first, the pool is finalized last, so it waits for no work that we could abandon. */
  mh_pool *pool = mh_pool_of(L);
  add_shared_methods(L, type);
  mh_link **box = mh_object_new(L, type, sizeof(mh_link *), 2);
  mh_link *link = *box = calloc(1, size);
  if (link) *link = (mh_link){.pool = pool, .address = strdup(address), .clear = clear};
  if (!link || !link->address) luaL_error(L, "out of memory");
  return link;
}

static void work_done(mh_work *work, bool ran) {
  mh_link *link = (mh_link *)work;
  link->working = false;
  link->ran = ran;
  if (link->abandoned)
    link_free(link);
  else
    mh_wake(&link->waker);
}

void mh_link_work(mh_link *link, void (*run)(mh_work *work)) {
  link->work = (mh_work){.run = run, .done = work_done};
  link->working = true;
  mh_pool_submit(link->pool, &link->work);
}
