/* What a job printed, held once: each stream's bytes, and the order in which they came. */
#pragma once

#include <lua.h>

#include "result/spool.h"

#define MH_OUTPUT "moonherd.Output"

typedef enum { MH_STDOUT, MH_STDERR } mh_channel;

/* What is read of an output: a channel, or both in the order in which they came. */
typedef enum { MH_PART_STDOUT = MH_STDOUT, MH_PART_STDERR = MH_STDERR, MH_PART_MERGED } mh_part;

typedef struct {
  mh_spool bytes[2];
  mh_spool runs;   /* size_t lengths, which alternate between the channels, stdout first. */
  size_t open_run; /* The length of the one after those, which may still grow. */
} mh_output;

/* A place in the merged bytes, which lets reading go on without a search. All zeros is the start.
 */
typedef struct {
  size_t run;
  size_t before[2]; /* Each channel's bytes in the runs before it. */
} mh_cursor;

void mh_output_init(mh_output *output, mh_spill *spill);

/* As mh_spool_append. */
int mh_output_append(mh_output *output, mh_channel channel, const char *bytes, size_t size,
                     bool transient);

/* Forgets what one channel has printed. */
void mh_output_discard(mh_output *output, mh_channel channel);

size_t mh_output_size(const mh_output *output, mh_part part);

/* Leaves it empty, and fit for use. */
void mh_output_clear(mh_output *output);

/* Pushes an empty Output userdata. */
mh_output *mh_output_new(lua_State *L);

/* The part that argument `index` names. */
mh_part mh_output_check_part(lua_State *L, int index);

/* Pushes a range that is within the part. Raises if it cannot be read. */
void mh_output_push_range(lua_State *L, const mh_output *output, mh_part part, mh_cursor *cursor,
                          size_t offset, size_t size);

/* Pushes all of the part. */
void mh_output_push(lua_State *L, const mh_output *output, mh_part part);
