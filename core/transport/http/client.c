/* moonherd.core.http: libcurl's multi interface on luv's loop. */
#include <stdlib.h>

#include "transport/http/http.h"

typedef struct {
  uv_poll_t uv;
  mh_http_client *client;
  curl_socket_t fd;
} socket_watch;

static void advance(mh_http_client *client, curl_socket_t fd, int events) {
  int count;
  curl_multi_socket_action(client->multi, fd, events, &count);
  for (CURLMsg *done; (done = curl_multi_info_read(client->multi, &count));) {
    char *request;
    curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &request);
    mh_http_finish((mh_http_request *)request, done->data.result);
  }
}

static void on_ready(uv_poll_t *poll, int status, int events) {
  socket_watch *watch = (socket_watch *)poll;
  int ready =
      (events & UV_READABLE ? CURL_CSELECT_IN : 0) | (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0);
  /* With no events, curl looks at the socket itself and so names the real error. */
  advance(watch->client, watch->fd, status < 0 ? 0 : ready);
}

static void on_timeout(uv_timer_t *timer) {
  advance((mh_http_client *)timer, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy, curl_socket_t fd, int what, void *owner, void *assigned) {
  (void)easy;
  mh_http_client *client = owner;
  socket_watch *watch = assigned;
  if (what == CURL_POLL_REMOVE) {
    if (watch) mh_handle_free(watch);
    return 0;
  }
  if (!watch) {
    watch = calloc(1, sizeof *watch);
    if (!watch || uv_poll_init_socket(client->timer.loop, &watch->uv, fd) < 0) {
      free(watch);
      return -1;
    }
    watch->client = client;
    watch->fd = fd;
    curl_multi_assign(client->multi, fd, watch);
  }
  int events = (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0);
  return uv_poll_start(&watch->uv, events, on_ready) < 0 ? -1 : 0;
}

static int set_timer(CURLM *multi, long milliseconds, void *owner) {
  (void)multi;
  uv_timer_t *timer = owner;
  if (milliseconds < 0) return uv_timer_stop(timer);
  /* libuv's clock is coarser than curl's, and curl sets no new timer after one that came early. */
  uv_update_time(timer->loop);
  return uv_timer_start(timer, on_timeout, (uint64_t)milliseconds + (milliseconds > 0), 0);
}

/* Serves close, __close and __gc, so it may run twice. */
static int client_close(lua_State *L) {
  mh_http_client **box = luaL_checkudata(L, 1, MH_HTTP_CLIENT), *client = *box;
  if (!client) return 0;
  *box = NULL;
  while (client->running) mh_http_finish(client->running, CURLE_ABORTED_BY_CALLBACK);
  curl_multi_cleanup(client->multi);
  mh_handle_free(client);
  return 0;
}

static int client_new(lua_State *L) {
  static const luaL_Reg metamethods[] = {
      {"__gc", client_close}, {"__close", client_close}, {NULL, NULL}};
  static const luaL_Reg methods[] = {
      {"request", mh_http_start}, {"close", client_close}, {NULL, NULL}};
  static const mh_class type = {MH_HTTP_CLIENT, metamethods, methods};
  long connections = (long)luaL_optinteger(L, 1, 0);
  uv_loop_t *loop = mh_loop(L);
  mh_http_client **box = mh_object_new(L, &type, sizeof(mh_http_client *), 0);
  mh_http_client *client = calloc(1, sizeof *client);
  if (!client) return luaL_error(L, "out of memory");
  uv_timer_init(loop, &client->timer); /* Cannot fail. */
  *box = client;
  client->multi = curl_multi_init();
  if (!client->multi) return luaL_error(L, "out of memory");
  curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
  curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
  curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, set_timer);
  curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
  curl_multi_setopt(client->multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, connections);
  return 1;
}

MH_EXPORT int luaopen_moonherd_core_http(lua_State *L) {
  static const luaL_Reg functions[] = {{"client", client_new}, {NULL, NULL}};
  CURLcode rc = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (rc != CURLE_OK) return luaL_error(L, "cannot start libcurl: %s", curl_easy_strerror(rc));
  luaL_newlib(L, functions);
  return 1;
}
