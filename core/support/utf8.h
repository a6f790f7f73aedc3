/* Telling UTF-8 from other bytes. */
#pragma once

#include <stddef.h>

enum { MH_MARK_SIZE = 4 };

/* The size of the UTF-8 character at `at`, or 0 if the byte there starts none. */
size_t mh_utf8_size(const unsigned char *at, const unsigned char *end);

/* Writes the text \xNN, which stands for a byte that is not UTF-8. */
void mh_utf8_mark(unsigned char byte, char text[MH_MARK_SIZE]);
