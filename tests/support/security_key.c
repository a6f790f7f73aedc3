/* A FIDO security key in software, for OpenSSH's SecurityKeyProvider (its sk-api.h, version 10).
 * The key handle is the Ed25519 seed itself. */
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { KEY_SIZE = 32, SIGNATURE_SIZE = 64, COUNTER_SIZE = 4, UNSUPPORTED = -2 };

typedef struct {
  uint8_t *bytes;
  size_t size;
} blob;

typedef struct {
  uint8_t flags;
  blob public_key, handle, signature, certificate, data;
} enrolment;

typedef struct {
  uint8_t flags;
  uint32_t counter;
  blob r, s;
} assertion;

#pragma GCC visibility push(default)
uint32_t sk_api_version(void);
int sk_enroll(uint32_t algorithm, const uint8_t *challenge, size_t size, const char *application,
              uint8_t flags, const char *pin, void *options, enrolment **response);
int sk_sign(uint32_t algorithm, const uint8_t *data, size_t size, const char *application,
            const uint8_t *handle, size_t handle_size, uint8_t flags, const char *pin,
            void *options, assertion **response);
int sk_load_resident_keys(void);
#pragma GCC visibility pop

uint32_t sk_api_version(void) { return 0x000a0000; }

int sk_load_resident_keys(void) { return UNSUPPORTED; }

int sk_enroll(uint32_t algorithm, const uint8_t *challenge, size_t size, const char *application,
              uint8_t flags, const char *pin, void *options, enrolment **response) {
  (void)algorithm, (void)challenge, (void)size, (void)application, (void)pin, (void)options;
  enrolment *it = *response = malloc(sizeof *it);
  *it = (enrolment){.flags = flags,
                    .public_key = {malloc(KEY_SIZE), KEY_SIZE},
                    .handle = {malloc(KEY_SIZE), KEY_SIZE}};
  RAND_bytes(it->handle.bytes, KEY_SIZE);
  EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, it->handle.bytes, KEY_SIZE);
  int ok = EVP_PKEY_get_raw_public_key(key, it->public_key.bytes, &it->public_key.size);
  EVP_PKEY_free(key);
  return ok ? 0 : -1;
}

int sk_sign(uint32_t algorithm, const uint8_t *data, size_t size, const char *application,
            const uint8_t *handle, size_t handle_size, uint8_t flags, const char *pin,
            void *options, assertion **response) {
  (void)algorithm, (void)pin, (void)options;
  uint8_t message[2 * SHA256_DIGEST_LENGTH + 1 + COUNTER_SIZE] = {[SHA256_DIGEST_LENGTH] = flags};
  SHA256((const uint8_t *)application, strlen(application), message);
  SHA256(data, size, message + SHA256_DIGEST_LENGTH + 1 + COUNTER_SIZE);
  assertion *it = *response = malloc(sizeof *it);
  *it = (assertion){.flags = flags, .r = {malloc(SIGNATURE_SIZE), SIGNATURE_SIZE}};
  EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, handle, handle_size);
  EVP_MD_CTX *context = EVP_MD_CTX_new();
  int ok = EVP_DigestSignInit(context, NULL, NULL, NULL, key) &&
           EVP_DigestSign(context, it->r.bytes, &it->r.size, message, sizeof message);
  EVP_MD_CTX_free(context);
  EVP_PKEY_free(key);
  return ok ? 0 : -1;
}
