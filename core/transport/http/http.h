/* What the two halves of moonherd.core.http share. */
#pragma once

#include <curl/curl.h>

#include "support/buffer.h"
#include "support/class.h"
#include "support/waker.h"

#define MH_HTTP_CLIENT "moonherd.HttpClient"

typedef struct mh_http_request mh_http_request;

/* On the heap, because libuv needs the timer after the userdata is gone. */
typedef struct {
  uv_timer_t timer; /* First, so casts work and timer.data can stay NULL. */
  CURLM *multi;     /* Holds this client's connections, which no other shares. */
  mh_http_request *running;
} mh_http_client;

struct mh_http_request {
  CURL *easy;
  struct curl_slist *sent_headers;
  mh_http_client *client; /* NULL unless it is running. */
  mh_http_request *next, **back;
  mh_buffer body;
  size_t limit, head_size, head_lines;
  bool too_large;
  CURLcode outcome;
  char failure[CURL_ERROR_SIZE];
  mh_waker waker;
};

/* Takes the request off its client, if it is still running, and wakes its watcher. */
void mh_http_finish(mh_http_request *request, CURLcode outcome);

/* client:request(opts) */
int mh_http_start(lua_State *L);
