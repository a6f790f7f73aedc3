/* The Lua modules that are compiled into the command. cmake/bundle.lua writes the table. */
#pragma once

#include <stddef.h>

typedef struct {
  const char *name;
  const char *bytecode;
  size_t size;
} mh_bundled;

/* Ends with a NULL name. */
extern const mh_bundled mh_bundle[];
