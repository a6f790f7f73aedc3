#include "secrets/known.h"

#include <stdlib.h>
#include <string.h>

enum { START_BITS = 16, FIRST_CAPACITY = 64 };

static const uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15U;

static size_t start_slot(const char *piece) {
  uint32_t start;
  _Static_assert(sizeof start == MH_SHORTEST_SECRET, "every piece has a whole start");
  memcpy(&start, piece, sizeof start);
  return (size_t)(start * GOLDEN_RATIO >> (64 - START_BITS));
}

/* Byte by byte, so that one walk gives the hash of every length. It is never 0. */
static uint64_t extend_hash(uint64_t hash, char byte) {
  hash = (hash + (unsigned char)byte + 1) * GOLDEN_RATIO;
  return (hash ^ hash >> 32) | UINT64_C(1) << 63;
}

/* The slot that holds the hash, or the free one where it belongs. */
static uint64_t *slot_of(const mh_secrets *secrets, uint64_t hash) {
  size_t mask = secrets->capacity - 1;
  size_t at = hash & mask;
  while (secrets->hashes[at] && secrets->hashes[at] != hash) at = (at + 1) & mask;
  return &secrets->hashes[at];
}

static bool make_room(mh_secrets *secrets) {
  if (!secrets->lengths) secrets->lengths = calloc(1U << START_BITS, sizeof *secrets->lengths);
  if (!secrets->lengths) return false;
  if (secrets->count < secrets->capacity / 2) return true;

  mh_secrets grown = *secrets;
  grown.capacity = secrets->capacity ? 2 * secrets->capacity : FIRST_CAPACITY;
  grown.hashes = calloc(grown.capacity, sizeof *grown.hashes);
  if (!grown.hashes) return false;
  for (size_t i = 0; i < secrets->capacity; i++) {
    uint64_t hash = secrets->hashes[i];
    if (hash) *slot_of(&grown, hash) = hash;
  }
  free(secrets->hashes);
  *secrets = grown;
  return true;
}

static bool add_piece(mh_secrets *secrets, const char *piece, size_t length) {
  if (!make_room(secrets)) return false;
  uint64_t hash = 0;
  for (size_t i = 0; i < length; i++) {
    hash = extend_hash(hash, piece[i]);
    if (piece[i] == '\n' || piece[i] == '\r') secrets->spans_lines = true;
  }
  uint64_t *slot = slot_of(secrets, hash);
  if (!*slot) secrets->count++;
  *slot = hash;
  secrets->lengths[start_slot(piece)] |= 1U << (length - 1);
  return true;
}

bool mh_secrets_add(mh_secrets *secrets, const char *bytes, size_t size) {
  if (size < MH_SHORTEST_SECRET) return true;
  size_t length = size < MH_LONGEST_PIECE ? size : MH_LONGEST_PIECE;
  /* Neighbours share a byte, so that together they get one placeholder. */
  for (size_t at = 0; at + length < size; at += length - 1) {
    if (!add_piece(secrets, bytes + at, length)) return false;
  }
  return add_piece(secrets, bytes + size - length, length);
}

/* The longest of `lengths` at which a piece starts at `at`, or 0. */
static size_t longest_piece(const mh_secrets *secrets, uint32_t lengths, const char *at,
                            const char *end) {
  uint64_t hash = 0;
  size_t longest = 0;
  for (size_t i = 0; lengths && at + i < end; i++, lengths >>= 1) {
    hash = extend_hash(hash, at[i]);
    if (lengths & 1 && *slot_of(secrets, hash)) longest = i + 1;
  }
  return longest;
}

const char *mh_secrets_find(const mh_secrets *secrets, const char *from, const char *last,
                            const char *end, size_t *length) {
  if (secrets->count == 0 || end - from < MH_SHORTEST_SECRET) return NULL;
  const char *too_late = end - MH_SHORTEST_SECRET + 1;
  if (last > too_late) last = too_late;
  const uint32_t *lengths_by_start = secrets->lengths;
  for (const char *at = from; at < last; at++) {
    uint32_t lengths = lengths_by_start[start_slot(at)];
    if (!lengths) continue;
    *length = longest_piece(secrets, lengths, at, end);
    if (*length > 0) return at;
  }
  return NULL;
}

void mh_secrets_free(mh_secrets *secrets) {
  free(secrets->lengths);
  free(secrets->hashes);
  *secrets = (mh_secrets){0};
}
