/* PKCS #7 enveloped data, as Bolt's pkcs7 plugin and hiera-eyaml write it. */
#include <openssl/pem.h>
#include <openssl/pkcs7.h>
#include <openssl/rand.h>
#include <openssl/rsa.h>

#include "codec/crypto/crypto.h"
#include "support/class.h"

#define ENVELOPE "moonherd.Pkcs7"

enum { VALID_DAYS = 50 * 365 };

/* Owns all that one call makes, so that a raise leaks nothing. */
typedef struct {
  BIO *input, *output;
  EVP_PKEY *key;
  X509 *certificate;
  STACK_OF(X509) * recipients;
  PKCS7 *message;
} envelope;

static int envelope_close(lua_State *L) {
  envelope *e = luaL_checkudata(L, 1, ENVELOPE);
  BIO_free(e->input);
  BIO_free(e->output);
  EVP_PKEY_free(e->key);
  X509_free(e->certificate);
  sk_X509_free(e->recipients);
  PKCS7_free(e->message);
  *e = (envelope){0};
  return 0;
}

static envelope *new_envelope(lua_State *L, int arguments) {
  static const luaL_Reg metamethods[] = {
      {"__gc", envelope_close}, {"__close", envelope_close}, {NULL, NULL}};
  static const mh_class type = {ENVELOPE, metamethods, NULL};
  lua_settop(L, arguments);
  envelope *e = mh_object_new(L, &type, sizeof *e, 0);
  lua_toclose(L, -1);
  e->output = BIO_new(BIO_s_secmem());
  if (!e->output) luaL_error(L, "out of memory");
  return e;
}

static BIO *argument(lua_State *L, envelope *e, int index) {
  int size;
  const unsigned char *bytes = mh_crypto_bytes(L, index, &size);
  BIO_free(e->input);
  e->input = BIO_new_mem_buf(bytes, size);
  if (!e->input) luaL_error(L, "out of memory");
  return e->input;
}

static int push_output(lua_State *L, const envelope *e) {
  char *bytes;
  long size = BIO_get_mem_data(e->output, &bytes);
  lua_pushlstring(L, bytes, (size_t)size);
  (void)BIO_reset(e->output);
  return 1;
}

/* The empty passphrase stops OpenSSL from asking the terminal for one. */
#define NO_PASSPHRASE NULL, NULL, (void *)""
#define BAD_CERTIFICATE "the public key is not a certificate in PEM form"

static int pkcs7_encrypt(lua_State *L) {
  envelope *e = new_envelope(L, 2);
  e->certificate = PEM_read_bio_X509(argument(L, e, 2), NO_PASSPHRASE);
  if (!e->certificate) return mh_crypto_failure(L, BAD_CERTIFICATE);
  e->recipients = sk_X509_new_null();
  if (e->recipients && sk_X509_push(e->recipients, e->certificate) > 0)
    e->message = PKCS7_encrypt(e->recipients, argument(L, e, 1), EVP_aes_256_cbc(), PKCS7_BINARY);
  if (!e->message || !i2d_PKCS7_bio(e->output, e->message))
    return mh_crypto_failure(L, "the public key cannot encrypt; it must be an RSA key");
  return push_output(L, e);
}

static int pkcs7_decrypt(lua_State *L) {
  envelope *e = new_envelope(L, 3);
  e->message = d2i_PKCS7_bio(argument(L, e, 1), NULL);
  if (!e->message) return mh_crypto_failure(L, "the value is not PKCS #7 data");
  e->key = PEM_read_bio_PrivateKey(argument(L, e, 2), NO_PASSPHRASE);
  if (!e->key) return mh_crypto_failure(L, "the private key is not an unencrypted key in PEM form");
  e->certificate = PEM_read_bio_X509(argument(L, e, 3), NO_PASSPHRASE);
  if (!e->certificate) return mh_crypto_failure(L, BAD_CERTIFICATE);
  if (!PKCS7_decrypt(e->message, e->key, e->certificate, e->output, 0))
    return mh_crypto_failure(L, "the value was not encrypted for this pair of keys");
  return push_output(L, e);
}

/* With a random serial number, a value that was made for other keys is told apart for certain. */
static bool sign_certificate(X509 *certificate, EVP_PKEY *key) {
  uint64_t serial;
  X509_NAME *name = X509_get_subject_name(certificate);
  return RAND_bytes((unsigned char *)&serial, sizeof serial) == 1 &&
         ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
         X509_set_version(certificate, X509_VERSION_3) &&
         X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)"moonherd", -1,
                                    -1, 0) &&
         X509_set_issuer_name(certificate, name) &&
         X509_time_adj_ex(X509_getm_notBefore(certificate), 0, 0, NULL) &&
         X509_time_adj_ex(X509_getm_notAfter(certificate), VALID_DAYS, 0, NULL) &&
         X509_set_pubkey(certificate, key) && X509_sign(certificate, key, EVP_sha256());
}

static int pkcs7_create_keys(lua_State *L) {
  lua_Integer bits = luaL_optinteger(L, 1, 2048);
  luaL_argcheck(L, bits >= 2048 && bits <= 16384, 1, "from 2048 to 16384 bits");
  envelope *e = new_envelope(L, 1);
  e->key = EVP_RSA_gen((unsigned)bits);
  e->certificate = X509_new();
  bool ok = e->key && e->certificate && sign_certificate(e->certificate, e->key) &&
            PEM_write_bio_PrivateKey(e->output, e->key, NULL, NULL, 0, NULL, NULL) &&
            push_output(L, e) && PEM_write_bio_X509(e->output, e->certificate) && push_output(L, e);
  return ok ? 2 : luaL_error(L, "could not make the keys");
}

const luaL_Reg mh_pkcs7_functions[] = {{"pkcs7_encrypt", pkcs7_encrypt},
                                       {"pkcs7_decrypt", pkcs7_decrypt},
                                       {"pkcs7_create_keys", pkcs7_create_keys},
                                       {NULL, NULL}};
