/* Puts the placeholder where a text has a known secret, in one pass, however the text is cut. */
#pragma once

#include <lua.h>

#include "secrets/known.h"
#include "support/buffer.h"

#define MH_PLACEHOLDER "Sensitive [value redacted]"

/* One text on its way. All zeros is a new one. It owns no memory. */
typedef struct {
  char held[MH_LONGEST_PIECE - 1]; /* The end so far, where a secret may have begun. */
  size_t held_size;
  size_t hidden; /* How many of the bytes still to be shown the last placeholder stands for. */
} mh_masker;

/* This Lua state's secrets. They last as long as it does. */
mh_secrets *mh_secrets_of(lua_State *L);

/* Adds to `out` what can be shown once `bytes` have come. A line that has ended is not held back,
 * unless a secret spans lines. Returns false when memory is out. */
bool mh_mask_feed(mh_masker *masker, const mh_secrets *secrets, const char *bytes, size_t size,
                  mh_buffer *out);

/* Adds the rest to `out`, and leaves the masker as new. Returns false when memory is out. */
bool mh_mask_finish(mh_masker *masker, const mh_secrets *secrets, mh_buffer *out);

/* Pushes the masked form of the string at `index`, which is that string if it holds no secret. */
void mh_mask_push(lua_State *L, int index);
