/* The secrets that a Lua state knows, kept as hashes.
 *
 * A long secret is known as overlapping pieces. That bounds the work for each byte of a text and
 * what a stream must hold back, and most of a secret is still found when its end was cut off. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
  MH_SHORTEST_SECRET = 4, /* Shorter ones occur by chance, and the gaps would spell them out. */
  MH_LONGEST_PIECE = 32,
};

/* All zeros knows nothing. */
typedef struct {
  uint32_t *lengths; /* By a hash of a piece's first bytes: bit N - 1 is set for a length of N. */
  uint64_t *hashes;  /* Of whole pieces, with open addressing. 0 is a free slot. */
  size_t count, capacity;
  bool spans_lines; /* Whether any piece holds a line's end. */
} mh_secrets;

/* Ignores one that is too short. Returns false when memory is out. */
bool mh_secrets_add(mh_secrets *secrets, const char *bytes, size_t size);

/* Finds the first piece that starts in [from, last) and ends by `end`, and of those the longest.
 * Returns where it starts, or NULL. */
const char *mh_secrets_find(const mh_secrets *secrets, const char *from, const char *last,
                            const char *end, size_t *length);

void mh_secrets_free(mh_secrets *secrets);
