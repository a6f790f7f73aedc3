/* What a job printed, held once: each stream's bytes, and the order in which they came. */
#pragma once

#include <lua.h>

#include "support/buffer.h"

#define MH_OUTPUT "moonherd.Output"

typedef enum { MH_STDOUT, MH_STDERR } mh_channel;

typedef struct {
  mh_buffer bytes[2];
  mh_buffer runs; /* size_t lengths, which alternate between the channels, stdout first. */
} mh_output;

/* Returns false when memory is out. */
bool mh_output_append(mh_output *output, mh_channel channel, const char *bytes, size_t size);

/* Forgets what one channel has printed. */
void mh_output_discard(mh_output *output, mh_channel channel);

size_t mh_output_size(const mh_output *output);

void mh_output_free(mh_output *output);

/* Pushes an empty Output userdata. */
mh_output *mh_output_new(lua_State *L);

/* Pushes both channels' bytes in the order in which they came. */
void mh_output_push_merged(lua_State *L, const mh_output *output);
