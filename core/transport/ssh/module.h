/* The methods and functions of moonherd.core.ssh that are in other files than module.c. */
#pragma once

#include <lauxlib.h>

extern const luaL_Reg mh_ssh_login_methods[];

int mh_ssh_resolve(lua_State *L);
int mh_ssh_decrypt(lua_State *L);
int mh_ssh_sha1(lua_State *L);
int mh_ssh_hash_host(lua_State *L);
int mh_ssh_find_hashed(lua_State *L);
