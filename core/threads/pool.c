#include "threads/pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "support/class.h"
#include "support/waker.h"

enum {
  MAX_THREADS = 32,    /* Work that blocks (DNS, a locked database) needs no core meanwhile. */
  MAX_CPU_THREADS = 8, /* The loop cannot keep more of them busy. */
  STACK_SIZE = 8 << 20,
};

typedef struct mh_work_list {
  mh_work *first, **end;
  int count;
} work_list;

typedef struct {
  uv_async_t uv;
  mh_pool *pool;
} doorbell;

struct mh_pool {
  doorbell *doorbell; /* NULL once closed. */
  int outstanding;
  pthread_t threads[MAX_THREADS];
  int thread_count, thread_limit;

  pthread_mutex_t lock; /* Guards what follows. */
  pthread_cond_t work_waits, work_ended;
  work_list waiting, finished;
  int idle;
  bool closing;
};

static void push(work_list *list, mh_work *work) {
  work->list = list;
  work->next = NULL;
  work->back = list->first ? list->end : &list->first;
  *work->back = work;
  list->end = &work->next;
  list->count++;
}

static void take_out(mh_work *work) {
  *work->back = work->next;
  *(work->next ? &work->next->back : &work->list->end) = work->back;
  work->list->count--;
  work->list = NULL;
}

static mh_work *pop(work_list *list) {
  mh_work *work = list->first;
  if (work) take_out(work);
  return work;
}

static void *serve(void *argument) {
  mh_pool *pool = argument;
  pthread_mutex_lock(&pool->lock);
  while (!pool->closing) {
    mh_work *work = pop(&pool->waiting);
    if (!work) {
      pool->idle++;
      pthread_cond_wait(&pool->work_waits, &pool->lock);
      pool->idle--;
      continue;
    }
    pthread_mutex_unlock(&pool->lock);
    work->run(work);
    pthread_mutex_lock(&pool->lock);
    push(&pool->finished, work);
    pthread_mutex_unlock(&pool->lock); /* The loop would wake only to wait for it. */
    pthread_cond_signal(&pool->work_ended);
    uv_async_send(&pool->doorbell->uv);
    pthread_mutex_lock(&pool->lock);
  }
  pthread_mutex_unlock(&pool->lock);
  return NULL;
}

static void start_thread(mh_pool *pool) {
  sigset_t all, before;
  pthread_attr_t attributes;
  sigfillset(&all);
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_SIZE);
  pthread_sigmask(SIG_SETMASK, &all, &before); /* Signals belong to the program's own threads. */
  if (pthread_create(&pool->threads[pool->thread_count], &attributes, serve, pool) == 0)
    pool->thread_count++;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
}

static void count_returned(mh_pool *pool) {
  if (--pool->outstanding == 0) uv_unref((uv_handle_t *)&pool->doorbell->uv);
}

/* One at a time, as a `done` may recall other work. What ends meanwhile rings again. */
static void on_finished(uv_async_t *async) {
  mh_pool *pool = ((doorbell *)async)->pool;
  pthread_mutex_lock(&pool->lock);
  for (int left = pool->finished.count; left > 0 && pool->finished.first; left--) {
    mh_work *work = pop(&pool->finished);
    pthread_mutex_unlock(&pool->lock);
    count_returned(pool);
    work->done(work, true);
    pthread_mutex_lock(&pool->lock);
  }
  pthread_mutex_unlock(&pool->lock);
}

bool mh_pool_submit(mh_pool *pool, mh_work *work) {
  if (!pool->doorbell) return false;
  pthread_mutex_lock(&pool->lock);
  if (pool->waiting.count >= pool->idle && pool->thread_count < pool->thread_limit)
    start_thread(pool);
  if (pool->thread_count > 0) push(&pool->waiting, work);
  pthread_mutex_unlock(&pool->lock);
  if (pool->thread_count == 0) return false;
  pthread_cond_signal(&pool->work_waits);
  pool->outstanding++;
  uv_ref((uv_handle_t *)&pool->doorbell->uv);
  return true;
}

void mh_pool_recall(mh_pool *pool, mh_work *work) {
  pthread_mutex_lock(&pool->lock);
  while (!work->list) pthread_cond_wait(&pool->work_ended, &pool->lock);
  take_out(work);
  pthread_mutex_unlock(&pool->lock);
  if (pool->doorbell) count_returned(pool);
}

static int pool_gc(lua_State *L) {
  mh_pool *pool = lua_touserdata(L, 1);
  if (!pool->doorbell) return 0;
  pthread_mutex_lock(&pool->lock);
  pool->closing = true;
  pthread_cond_broadcast(&pool->work_waits);
  pthread_mutex_unlock(&pool->lock);
  for (int i = 0; i < pool->thread_count; i++) pthread_join(pool->threads[i], NULL);
  mh_handle_free(pool->doorbell);
  pool->doorbell = NULL;
  for (mh_work *work; (work = pop(&pool->finished));) work->done(work, true);
  for (mh_work *work; (work = pop(&pool->waiting));) work->done(work, false);
  pthread_cond_destroy(&pool->work_waits);
  pthread_cond_destroy(&pool->work_ended);
  pthread_mutex_destroy(&pool->lock);
  return 0;
}

static int cpu_thread_limit(void) {
  unsigned cores = uv_available_parallelism();
  return cores < MAX_CPU_THREADS ? (int)cores : MAX_CPU_THREADS;
}

mh_pool *mh_pool_of(lua_State *L, mh_pool_kind kind) {
  static const luaL_Reg metamethods[] = {{"__gc", pool_gc}, {NULL, NULL}};
  static const mh_class types[] = {
      [MH_POOL_BLOCKING] = {"moonherd.BlockingPool", metamethods, NULL},
      [MH_POOL_CPU] = {"moonherd.CpuPool", metamethods, NULL}};
  uv_loop_t *loop = mh_loop(L);
  bool fresh;
  mh_pool *pool = mh_singleton(L, &types[kind], sizeof *pool, &fresh);
  if (!fresh) return pool;
  doorbell *bell = calloc(1, sizeof *bell);
  if (!bell || uv_async_init(loop, &bell->uv, on_finished) < 0) {
    free(bell);
    return luaL_error(L, "cannot start the thread pool"), NULL;
  }
  uv_unref((uv_handle_t *)&bell->uv);
  pthread_mutex_init(&pool->lock, NULL);
  pthread_cond_init(&pool->work_waits, NULL);
  pthread_cond_init(&pool->work_ended, NULL);
  pool->thread_limit = kind == MH_POOL_CPU ? cpu_thread_limit() : MAX_THREADS;
  bell->pool = pool;
  pool->doorbell = bell;
  return pool;
}
