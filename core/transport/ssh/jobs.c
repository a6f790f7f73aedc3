/* What connecting needs from the thread pool: names resolved, and key files decrypted. */
#include <netdb.h>
#include <openssl/evp.h>
#include <string.h>

#include "threads/job.h"
#include "transport/ssh/keys/bcrypt.h"
#include "transport/ssh/module.h"

static const mh_job_class JOB;

enum { TEXTS = 4, TAG_SIZE = 16 };

typedef struct {
  mh_job job;
  mh_buffer texts[TEXTS]; /* Each is followed by a NUL. */
  int number;
  mh_buffer result;
  const char *error;
} job;

static void wipe(mh_buffer *buffer) {
  if (buffer->memory) OPENSSL_cleanse(buffer->memory, buffer->capacity);
  mh_buffer_free(buffer);
}

static void job_clear(mh_job *base) {
  job *it = (job *)base;
  for (int i = 0; i < TEXTS; i++) wipe(&it->texts[i]);
  wipe(&it->result);
}

static int job_result(lua_State *L) {
  job *it = mh_job_check(L, &JOB);
  if (it->job.working) return 0;
  const char *error = it->job.ran ? it->error : "no thread could start";
  lua_pushboolean(L, !error);
  if (error)
    lua_pushstring(L, error);
  else
    lua_pushlstring(L, mh_buffer_bytes(&it->result), it->result.size);
  return 2;
}

static const luaL_Reg METHODS[] = {{"result", job_result}, {NULL, NULL}};
static const mh_job_class JOB = {
    .name = "moonherd.SshJob", .methods = METHODS, .size = sizeof(job), .clear = job_clear};

/* The arguments are a number and then `texts` strings. */
static int start(lua_State *L, void (*run)(mh_work *), int texts) {
  int number = (int)luaL_checkinteger(L, 1);
  for (int i = 0; i < texts; i++) luaL_checkstring(L, 2 + i);
  job *it = mh_job_new(L, &JOB);
  it->number = number;
  for (int i = 0; i < texts; i++) {
    size_t size;
    const char *text = lua_tolstring(L, 2 + i, &size);
    if (!mh_buffer_append(&it->texts[i], text, size + 1)) return luaL_error(L, "out of memory");
    it->texts[i].size--;
  }
  mh_job_start(&it->job, run);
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
  const mh_buffer *name = &it->texts[0];
  const mh_buffer *passphrase = &it->texts[1];
  const mh_buffer *salt = &it->texts[2];
  const mh_buffer *data = &it->texts[3];
  unsigned char key[EVP_MAX_KEY_LENGTH + EVP_MAX_IV_LENGTH];
  EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, mh_buffer_bytes(name), NULL);
  EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
  unsigned char *plain = (unsigned char *)mh_buffer_reserve(&it->result, data->size + TAG_SIZE);
  int key_size = cipher ? EVP_CIPHER_get_key_length(cipher) : 0;
  int size = 0;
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
