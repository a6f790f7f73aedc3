#include "transport/ssh/keys/bcrypt.h"

#include <openssl/bn.h>
#include <openssl/evp.h>
#include <stdint.h>
#include <string.h>

enum { SUBKEYS = 18, WORDS = SUBKEYS + 4 * 256, DIGEST = 64, OUTPUT = 32, GUARD_BITS = 64 };

/* Blowfish's subkeys, then its four boxes. */
typedef uint32_t blowfish[WORDS];

static uint32_t word_at(const unsigned char *bytes) {
  return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

/* Adds factor * atan(1 / x) to `sum`, in fixed point. */
static bool add_arctangent(BIGNUM *sum, int factor, BN_ULONG x) {
  BIGNUM *power = BN_new();
  BIGNUM *term = BN_new();
  bool negative = factor < 0;
  bool ok = power && term && BN_set_word(power, (BN_ULONG)(negative ? -factor : factor) * x) &&
            BN_lshift(power, power, 32 * WORDS + GUARD_BITS);
  for (BN_ULONG odd = 1; ok && !BN_is_zero(power); odd += 2, negative = !negative)
    ok = BN_div_word(power, x * x) != (BN_ULONG)-1 && BN_copy(term, power) &&
         BN_div_word(term, odd) != (BN_ULONG)-1 && (negative ? BN_sub : BN_add)(sum, sum, term);
  BN_free(power);
  BN_free(term);
  return ok;
}

/* Blowfish starts from the fraction of pi. Machin's formula is shorter than the table. */
static bool initial_state(blowfish state) {
  unsigned char digits[1 + 4 * WORDS + GUARD_BITS / 8];
  BIGNUM *pi = BN_new();
  bool ok = pi && add_arctangent(pi, 16, 5) && add_arctangent(pi, -4, 239) &&
            BN_bn2binpad(pi, digits, sizeof digits) > 0;
  BN_free(pi);
  for (size_t i = 0; ok && i < WORDS; i++) state[i] = word_at(digits + 1 + 4 * i);
  return ok;
}

static void encipher(const blowfish state, uint32_t block[2]) {
  const uint32_t *box = state + SUBKEYS;
  uint32_t left = block[0] ^ state[0];
  uint32_t right = block[1];
  for (int round = 1; round <= 16; round++) {
    uint32_t mixed = box[left >> 24] + box[256 + (left >> 16 & 255)];
    mixed = (mixed ^ box[512 + (left >> 8 & 255)]) + box[768 + (left & 255)];
    uint32_t next = right ^ mixed ^ state[round];
    right = left;
    left = next;
  }
  block[0] = right ^ state[17];
  block[1] = left;
}

/* `key` and `salt` are digests; `salt` may be NULL. */
static void expand(blowfish state, const unsigned char *key, const unsigned char *salt) {
  for (size_t i = 0; i < SUBKEYS; i++) state[i] ^= word_at(key + 4 * i % DIGEST);
  uint32_t block[2] = {0, 0};
  for (size_t i = 0; i < WORDS; i += 2) {
    for (size_t half = 0; salt && half < 2; half++)
      block[half] ^= word_at(salt + 4 * (i + half) % DIGEST);
    encipher(state, block);
    memcpy(state + i, block, sizeof block);
  }
}

static void bcrypt(const blowfish initial, const unsigned char *key, const unsigned char *salt,
                   unsigned char output[OUTPUT]) {
  static const unsigned char plain[] = "OxychromaticBlowfishSwatDynamite";
  blowfish state;
  memcpy(state, initial, sizeof state);
  expand(state, key, salt);
  for (int i = 0; i < 64; i++) {
    expand(state, salt, NULL);
    expand(state, key, NULL);
  }
  for (size_t at = 0; at < OUTPUT; at += 8) {
    uint32_t block[2] = {word_at(plain + at), word_at(plain + at + 4)};
    for (int i = 0; i < 64; i++) encipher(state, block);
    for (size_t i = 0; i < 8; i++) output[at + i] = (unsigned char)(block[i / 4] >> 8 * (i % 4));
  }
  OPENSSL_cleanse(state, sizeof state);
}

static bool sha512(const void *bytes, size_t size, unsigned char digest[DIGEST]) {
  return EVP_Digest(bytes, size, digest, NULL, EVP_sha512(), NULL);
}

bool mh_bcrypt_pbkdf(const mh_buffer *passphrase, const mh_buffer *salt, unsigned rounds,
                     unsigned char *key, size_t size) {
  blowfish initial;
  unsigned char secret[DIGEST], salted[DIGEST], output[OUTPUT];
  mh_buffer counted = {0};
  bool ok = initial_state(initial) &&
            sha512(mh_buffer_bytes(passphrase), passphrase->size, secret) &&
            mh_buffer_append(&counted, mh_buffer_bytes(salt), salt->size) &&
            mh_buffer_append(&counted, "\0\0\0", 4);
  /* Unlike in PBKDF2, the blocks' bytes are interleaved. */
  size_t blocks = (size + OUTPUT - 1) / OUTPUT;
  memset(key, 0, size);
  for (size_t block = 0; ok && block < blocks; block++) {
    mh_buffer_bytes(&counted)[counted.size - 1] = (char)(block + 1);
    ok = sha512(mh_buffer_bytes(&counted), counted.size, salted);
    for (unsigned round = 0; ok && round < rounds; round++) {
      bcrypt(initial, secret, salted, output);
      for (size_t i = 0; i * blocks + block < size; i++) key[i * blocks + block] ^= output[i];
      ok = sha512(output, OUTPUT, salted);
    }
  }
  mh_buffer_free(&counted);
  OPENSSL_cleanse(secret, sizeof secret);
  OPENSSL_cleanse(output, sizeof output);
  return ok;
}
