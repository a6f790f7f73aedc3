/* The functions of moonherd.core.ssh that have files of their own. */
#pragma once

#include <lauxlib.h>

int mh_ssh_resolve(lua_State *L);
int mh_ssh_decrypt(lua_State *L);
int mh_ssh_sha1(lua_State *L);
int mh_ssh_hash_host(lua_State *L);
int mh_ssh_find_hashed(lua_State *L);
