/* Hashed names in known_hosts: a 20-byte salt, then the HMAC-SHA1 of the name under it. */
#include <openssl/evp.h>
#include <string.h>

#include "transport/ssh/module.h"

enum { SALT = 20, HASH = 20, RECORD = SALT + HASH, BLOCK = 64 };

typedef struct {
  EVP_MD *sha1;
  EVP_MD_CTX *context;
} hasher;

static int keyed_digest(hasher h, const char *salt, int pad, const void *data, size_t size,
                        unsigned char hash[HASH]) {
  unsigned char key[BLOCK];
  for (int i = 0; i < BLOCK; i++) key[i] = (unsigned char)((i < SALT ? salt[i] : 0) ^ pad);
  return EVP_DigestInit_ex2(h.context, h.sha1, NULL) && EVP_DigestUpdate(h.context, key, BLOCK) &&
         EVP_DigestUpdate(h.context, data, size) && EVP_DigestFinal_ex(h.context, hash, NULL);
}

/* Each line has a key of its own, and OpenSSL's HMAC takes several times as long to set one up. */
static int hmac(hasher h, const char *salt, const char *name, unsigned char hash[HASH]) {
  return h.sha1 && h.context && keyed_digest(h, salt, 0x36, name, strlen(name), hash) &&
         keyed_digest(h, salt, 0x5c, hash, HASH, hash);
}

static hasher new_hasher(void) {
  return (hasher){EVP_MD_fetch(NULL, "SHA1", NULL), EVP_MD_CTX_new()};
}

static void free_hasher(hasher h) {
  EVP_MD_CTX_free(h.context);
  EVP_MD_free(h.sha1);
}

int mh_ssh_sha1(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 1, &size);
  unsigned char hash[HASH];
  if (!EVP_Digest(bytes, size, hash, NULL, EVP_sha1(), NULL))
    return luaL_error(L, "OpenSSL cannot compute SHA-1");
  lua_pushlstring(L, (char *)hash, HASH);
  return 1;
}

int mh_ssh_hash_host(lua_State *L) {
  size_t size;
  const char *salt = luaL_checklstring(L, 1, &size);
  const char *name = luaL_checkstring(L, 2);
  luaL_argcheck(L, size == SALT, 1, "not 20 bytes");
  unsigned char hash[HASH];
  hasher h = new_hasher();
  int ok = hmac(h, salt, name, hash);
  free_hasher(h);
  if (!ok) return luaL_error(L, "OpenSSL cannot compute SHA-1");
  lua_pushlstring(L, (char *)hash, HASH);
  return 1;
}

int mh_ssh_find_hashed(lua_State *L) {
  size_t size;
  const char *records = luaL_checklstring(L, 1, &size);
  const char *name = luaL_checkstring(L, 2);
  size_t index = (size_t)luaL_checkinteger(L, 3);
  size_t count = size / RECORD;
  hasher h = new_hasher();
  int ok = 1;
  for (unsigned char hash[HASH]; index < count; index++) {
    const char *record = records + index * RECORD;
    ok = hmac(h, record, name, hash);
    if (!ok || !memcmp(hash, record + SALT, HASH)) break;
  }
  free_hasher(h);
  if (!ok) return luaL_error(L, "OpenSSL cannot compute SHA-1");
  if (index >= count) return 0;
  lua_pushinteger(L, (lua_Integer)index + 1);
  return 1;
}
