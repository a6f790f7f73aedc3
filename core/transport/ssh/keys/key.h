/* A private key, read once and used for every host. SSH's encodings are Lua's work. */
#pragma once

#include <lauxlib.h>
#include <openssl/types.h>

#include "support/buffer.h"

int mh_ssh_key_from_pem(lua_State *L);
int mh_ssh_key_from_parts(lua_State *L);

EVP_PKEY *mh_ssh_key_check(lua_State *L, int index);

/* Any number of threads may sign with one key at once. `digest` is NULL for Ed25519. */
bool mh_ssh_key_sign(EVP_PKEY *key, const char *digest, const mh_buffer *data,
                     mh_buffer *signature);
