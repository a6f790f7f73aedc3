#include "support/utf8.h"

size_t mh_utf8_size(const unsigned char *at, const unsigned char *end) {
  if (*at < 0x80) return 1;
  size_t size = *at >= 0xF0 ? 4 : *at >= 0xE0 ? 3 : 2;
  if (*at < 0xC2 || *at > 0xF4 || (size_t)(end - at) < size) return 0;
  /* The second byte rules out overlong forms, surrogates and what lies past U+10FFFF. */
  int low = *at == 0xE0 ? 0xA0 : *at == 0xF0 ? 0x90 : 0x80;
  int high = *at == 0xED ? 0x9F : *at == 0xF4 ? 0x8F : 0xBF;
  if (at[1] < low || at[1] > high) return 0;
  for (size_t i = 2; i < size; i++)
    if ((at[i] & 0xC0) != 0x80) return 0;
  return size;
}

void mh_utf8_mark(unsigned char byte, char text[MH_MARK_SIZE]) {
  text[0] = '\\';
  text[1] = 'x';
  text[2] = "0123456789ABCDEF"[byte >> 4];
  text[3] = "0123456789ABCDEF"[byte & 15];
}
