#include "secrets/mask.h"

#include <string.h>

/* Adds text[0, decided) to `out`, masked. A secret that starts there may go on to `size`. */
static bool mask_start(mh_masker *masker, const mh_secrets *secrets, const char *text,
                       size_t decided, size_t size, mh_buffer *out) {
  size_t done = masker->hidden;
  size_t length;
  const char *found = mh_secrets_find(secrets, text, text + decided, text + size, &length);
  while (found) {
    size_t at = (size_t)(found - text);
    if (at >= done) {
      if (!mh_buffer_append(out, text + done, at - done)) return false;
      if (!mh_buffer_append(out, MH_PLACEHOLDER, strlen(MH_PLACEHOLDER))) return false;
    }
    if (at + length > done) done = at + length;
    found = mh_secrets_find(secrets, found + 1, text + decided, text + size, &length);
  }
  masker->hidden = done > decided ? done - decided : 0;
  return done >= decided || mh_buffer_append(out, text + done, decided - done);
}

/* How much of the text's end could start a secret that has not wholly come. */
static size_t undecided_size(const mh_secrets *secrets, const char *text, size_t size) {
  if (secrets->count == 0) return 0;
  size_t count = 0;
  for (; count < size && count < MH_LONGEST_PIECE - 1; count++) {
    char byte = text[size - count - 1];
    if ((byte == '\n' || byte == '\r') && !secrets->spans_lines) break;
  }
  return count;
}

bool mh_mask_feed(mh_masker *masker, const mh_secrets *secrets, const char *bytes, size_t size,
                  mh_buffer *out) {
  /* Only the seam between the held bytes and the new ones is copied. */
  char seam[2 * sizeof masker->held];
  if (masker->held_size > 0) {
    size_t held_size = masker->held_size;
    size_t borrowed = size < sizeof masker->held ? size : sizeof masker->held;
    memcpy(seam, masker->held, held_size);
    memcpy(seam + held_size, bytes, borrowed);
    if (borrowed == size) {
      bytes = seam;
      size += held_size;
    } else if (!mask_start(masker, secrets, seam, held_size, held_size + borrowed, out)) {
      return false;
    }
  }
  masker->held_size = undecided_size(secrets, bytes, size);
  size_t decided = size - masker->held_size;
  memcpy(masker->held, bytes + decided, masker->held_size);
  return mask_start(masker, secrets, bytes, decided, size, out);
}

bool mh_mask_finish(mh_masker *masker, const mh_secrets *secrets, mh_buffer *out) {
  bool fits = mask_start(masker, secrets, masker->held, masker->held_size, masker->held_size, out);
  *masker = (mh_masker){0};
  return fits;
}
