/* The key derivation of OpenSSH's key files, which neither OpenSSL nor libssh2 exports. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "support/buffer.h"

/* Fills `key`, of at most 1024 bytes. Returns false when memory is out. */
bool mh_bcrypt_pbkdf(const mh_buffer *passphrase, const mh_buffer *salt, unsigned rounds,
                     unsigned char *key, size_t size);
