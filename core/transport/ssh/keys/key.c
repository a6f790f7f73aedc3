#include "transport/ssh/keys/key.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <string.h>

#include "support/class.h"

#define KEY "moonherd.SshKey"

enum { BYTES_MAX = 2048 + 1 }; /* SSH's largest RSA key has 16384 bits. */

EVP_PKEY *mh_ssh_key_check(lua_State *L, int index) {
  EVP_PKEY *key = *(EVP_PKEY **)luaL_checkudata(L, index, KEY);
  luaL_argcheck(L, key, index, "it has been freed");
  return key;
}

static void push_number(lua_State *L, const EVP_PKEY *key, const char *name) {
  unsigned char bytes[BYTES_MAX];
  BIGNUM *number = NULL;
  bool ok = EVP_PKEY_get_bn_param(key, name, &number) && BN_num_bytes(number) <= BYTES_MAX;
  size_t size = ok ? (size_t)BN_bn2bin(number, bytes) : 0;
  BN_free(number);
  lua_pushlstring(L, (char *)bytes, size);
}

static int key_public(lua_State *L) {
  EVP_PKEY *key = mh_ssh_key_check(L, 1);
  char bytes[BYTES_MAX];
  size_t size;
  lua_pushstring(L, EVP_PKEY_get0_type_name(key));
  if (EVP_PKEY_is_a(key, "RSA")) {
    push_number(L, key, OSSL_PKEY_PARAM_RSA_E);
    push_number(L, key, OSSL_PKEY_PARAM_RSA_N);
    return 3;
  }
  if (!EVP_PKEY_get_octet_string_param(key, OSSL_PKEY_PARAM_PUB_KEY, (unsigned char *)bytes,
                                       sizeof bytes, &size))
    return 0;
  lua_pushlstring(L, bytes, size);
  if (!EVP_PKEY_get_group_name(key, bytes, sizeof bytes, NULL)) return 2;
  lua_pushstring(L, bytes);
  return 3;
}

bool mh_ssh_key_sign(EVP_PKEY *key, const char *digest, const mh_buffer *data,
                     mh_buffer *signature) {
  unsigned char bytes[BYTES_MAX];
  size_t size = sizeof bytes;
  EVP_MD_CTX *context = EVP_MD_CTX_new();
  bool ok =
      context && EVP_DigestSignInit_ex(context, NULL, digest, NULL, NULL, key, NULL) > 0 &&
      EVP_DigestSign(context, bytes, &size, (unsigned char *)mh_buffer_bytes(data), data->size) > 0;
  EVP_MD_CTX_free(context);
  ERR_clear_error();
  return ok && mh_buffer_append(signature, bytes, size);
}

static int key_gc(lua_State *L) {
  EVP_PKEY **box = luaL_checkudata(L, 1, KEY);
  EVP_PKEY_free(*box);
  *box = NULL;
  return 0;
}

static EVP_PKEY **push_key(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", key_gc}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"public", key_public}, {NULL, NULL}};
  static const mh_class type = {KEY, metamethods, methods};
  return mh_object_new(L, &type, sizeof(EVP_PKEY *), 0);
}

int mh_ssh_key_from_pem(lua_State *L) {
  size_t size;
  const char *text = luaL_checklstring(L, 1, &size);
  const char *passphrase = luaL_optstring(L, 2, "");
  EVP_PKEY **key = push_key(L);
  BIO *input = BIO_new_mem_buf(text, (int)size);
  if (input) *key = PEM_read_bio_PrivateKey(input, NULL, NULL, (void *)passphrase);
  BIO_free(input);
  ERR_clear_error();
  return *key ? 1 : 0;
}

static BIGNUM *to_number(lua_State *L, int index, BN_CTX *numbers) {
  size_t size;
  const unsigned char *bytes = (const unsigned char *)lua_tolstring(L, index, &size);
  BIGNUM *number = BN_CTX_get(numbers);
  if (number) BN_set_flags(number, BN_FLG_CONSTTIME);
  return number ? BN_bin2bn(bytes, (int)size, number) : NULL;
}

/* From n, e, d, iqmp, p and q. */
static bool add_rsa(lua_State *L, OSSL_PARAM_BLD *builder, BN_CTX *numbers) {
  static const char *const names[] = {
      OSSL_PKEY_PARAM_RSA_N,         OSSL_PKEY_PARAM_RSA_E,
      OSSL_PKEY_PARAM_RSA_D,         OSSL_PKEY_PARAM_RSA_COEFFICIENT1,
      OSSL_PKEY_PARAM_RSA_FACTOR1,   OSSL_PKEY_PARAM_RSA_FACTOR2,
      OSSL_PKEY_PARAM_RSA_EXPONENT1, OSSL_PKEY_PARAM_RSA_EXPONENT2};
  BIGNUM *parts[8];
  for (int i = 0; i < 8; i++) {
    BIGNUM *part = parts[i] = i < 6 ? to_number(L, 2 + i, numbers) : BN_CTX_get(numbers);
    if (!part) return false;
    /* The last two are d mod (p - 1) and d mod (q - 1), which the file leaves out. */
    if (i >= 6 &&
        !(BN_sub(part, parts[i - 2], BN_value_one()) && BN_mod(part, parts[2], part, numbers)))
      return false;
    if (!OSSL_PARAM_BLD_push_BN(builder, names[i], part)) return false;
  }
  return true;
}

static bool add_bytes(lua_State *L, OSSL_PARAM_BLD *builder, const char *name, int index) {
  return OSSL_PARAM_BLD_push_octet_string(builder, name, lua_tostring(L, index),
                                          lua_rawlen(L, index));
}

/* From the curve, the point and the secret. */
static bool add_ec(lua_State *L, OSSL_PARAM_BLD *builder, BN_CTX *numbers) {
  BIGNUM *secret = to_number(L, 4, numbers);
  return secret && OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_PRIV_KEY, secret) &&
         OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, lua_tostring(L, 2),
                                         0) &&
         add_bytes(L, builder, OSSL_PKEY_PARAM_PUB_KEY, 3);
}

int mh_ssh_key_from_parts(lua_State *L) {
  enum { TYPE_RSA, TYPE_EC, TYPE_ED25519 };
  static const char *const types[] = {"RSA", "EC", "ED25519", NULL};
  static const int part_counts[] = {6, 3, 1};
  int type = luaL_checkoption(L, 1, NULL, types);
  for (int i = 0; i < part_counts[type]; i++) luaL_checkstring(L, 2 + i);
  EVP_PKEY **key = push_key(L);

  OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
  BN_CTX *numbers = BN_CTX_secure_new();
  EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, types[type], NULL);
  if (builder && numbers && context) {
    BN_CTX_start(numbers);
    bool ok = type == TYPE_RSA  ? add_rsa(L, builder, numbers)
              : type == TYPE_EC ? add_ec(L, builder, numbers)
                                : add_bytes(L, builder, OSSL_PKEY_PARAM_PRIV_KEY, 2);
    OSSL_PARAM *parameters = ok ? OSSL_PARAM_BLD_to_param(builder) : NULL;
    if (parameters && EVP_PKEY_fromdata_init(context) > 0)
      EVP_PKEY_fromdata(context, key, EVP_PKEY_KEYPAIR, parameters);
    OSSL_PARAM_free(parameters);
    BN_CTX_end(numbers);
  }
  EVP_PKEY_CTX_free(context);
  BN_CTX_free(numbers);
  OSSL_PARAM_BLD_free(builder);
  ERR_clear_error();
  return *key ? 1 : 0;
}
