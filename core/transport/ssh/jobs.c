/* What connecting needs from the thread pool: names resolved, and key files decrypted. */
#include <netdb.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "support/class.h"
#include "support/waker.h"
#include "threads/pool.h"
#include "transport/ssh/bcrypt.h"
#include "transport/ssh/module.h"

#define JOB "moonherd.SshJob"

enum { TEXTS = 4, TAG_SIZE = 16 };

typedef struct {
  mh_work work;
  mh_waker waker;
  bool finished, orphaned;
  mh_buffer texts[TEXTS]; /* Each is followed by a NUL. */
  int number;
  mh_buffer result;
  const char *error;
} job;

static void wipe(mh_buffer *buffer) {
  if (buffer->memory) OPENSSL_cleanse(buffer->memory, buffer->capacity);
  mh_buffer_free(buffer);
}

static void free_job(job *it) {
  for (int i = 0; i < TEXTS; i++) wipe(&it->texts[i]);
  wipe(&it->result);
  free(it);
}

static void on_done(mh_work *work, bool ran) {
  job *it = (job *)work;
  if (it->orphaned) return free_job(it);
  if (!ran) it->error = "no thread could start";
  it->finished = true;
  mh_wake(&it->waker);
}

static job *check_job(lua_State *L) {
  job *it = *(job **)luaL_checkudata(L, 1, JOB);
  luaL_argcheck(L, it, 1, "closed");
  return it;
}

static int job_result(lua_State *L) {
  job *it = check_job(L);
  if (!it->finished) return 0;
  lua_pushboolean(L, !it->error);
  if (it->error)
    lua_pushstring(L, it->error);
  else
    lua_pushlstring(L, mh_buffer_bytes(&it->result), it->result.size);
  return 2;
}

static int job_watch(lua_State *L) {
  mh_waker_set(L, &check_job(L)->waker, 2);
  return 0;
}

static int job_close(lua_State *L) {
  job **box = luaL_checkudata(L, 1, JOB), *it = *box;
  if (!it) return 0;
  *box = NULL;
  mh_waker_clear(&it->waker);
  it->orphaned = true;
  if (it->finished) free_job(it);
  return 0;
}

/* The arguments are a number and then `texts` strings. */
static int start(lua_State *L, void (*run)(mh_work *), int texts) {
  static const luaL_Reg metamethods[] = {{"__gc", job_close}, {"__close", job_close}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"result", job_result}, {"watch", job_watch}, {NULL, NULL}};
  static const mh_class type = {JOB, metamethods, methods};
  int number = (int)luaL_checkinteger(L, 1);
  for (int i = 0; i < texts; i++) luaL_checkstring(L, 2 + i);
  mh_pool *pool = mh_pool_of(L);
  job **box = mh_object_new(L, &type, sizeof(job *), 0), *it = calloc(1, sizeof *it);
  if (!it) return luaL_error(L, "out of memory");
  *it = (job){.work = {run, on_done, NULL}, .number = number, .finished = true};
  *box = it;
  for (int i = 0; i < texts; i++) {
    size_t size;
    const char *text = lua_tolstring(L, 2 + i, &size);
    if (!mh_buffer_append(&it->texts[i], text, size + 1)) return luaL_error(L, "out of memory");
    it->texts[i].size--;
  }
  it->finished = false;
  mh_pool_submit(pool, &it->work);
  return 1;
}

static void resolve(mh_work *work) {
  job *it = (job *)work;
  int family = it->number == 4 ? AF_INET : it->number == 6 ? AF_INET6 : AF_UNSPEC;
  struct addrinfo hints = {.ai_family = family, .ai_socktype = SOCK_STREAM}, *found;
  int rc = getaddrinfo(mh_buffer_bytes(&it->texts[0]), NULL, &hints, &found);
  if (rc) {
    it->error = gai_strerror(rc);
    return;
  }
  for (struct addrinfo *one = found; one; one = one->ai_next) {
    char text[NI_MAXHOST];
    if (getnameinfo(one->ai_addr, one->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST))
      continue;
    if (!mh_buffer_append(&it->result, text, strlen(text) + 1)) it->error = "out of memory";
  }
  freeaddrinfo(found);
}

int mh_ssh_resolve(lua_State *L) { return start(L, resolve, 1); }

/* The tag of an AEAD cipher is left unchecked: the text has check words of its own. */
static void decrypt(mh_work *work) {
  job *it = (job *)work;
  const mh_buffer *name = &it->texts[0], *passphrase = name + 1, *salt = name + 2, *data = name + 3;
  unsigned char key[EVP_MAX_KEY_LENGTH + EVP_MAX_IV_LENGTH];
  EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, mh_buffer_bytes(name), NULL);
  EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
  unsigned char *plain = (unsigned char *)mh_buffer_reserve(&it->result, data->size + TAG_SIZE);
  int key_size = cipher ? EVP_CIPHER_get_key_length(cipher) : 0, size = 0;
  bool ok = cipher && context && plain &&
            mh_bcrypt_pbkdf(passphrase, salt, (unsigned)it->number, key,
                            (size_t)key_size + (size_t)EVP_CIPHER_get_iv_length(cipher)) &&
            EVP_DecryptInit_ex2(context, cipher, key, key + key_size, NULL) &&
            EVP_CIPHER_CTX_set_padding(context, 0) &&
            EVP_DecryptUpdate(context, plain, &size, (unsigned char *)mh_buffer_bytes(data),
                              (int)data->size);
  it->result.size = (size_t)size;
  if (!ok) it->error = "OpenSSL cannot decrypt it";
  OPENSSL_cleanse(key, sizeof key);
  EVP_CIPHER_CTX_free(context);
  EVP_CIPHER_free(cipher);
}

int mh_ssh_decrypt(lua_State *L) { return start(L, decrypt, TEXTS); }
