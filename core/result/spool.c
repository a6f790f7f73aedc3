#include "result/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/class.h"

enum {
  MEMORY_BUDGET = 32 << 20, /* For all spools together. */
  NEVER_SPILLED = 1 << 10,  /* So a short answer needs no disk, whatever came before it. */
  BLOCK = 64 << 10,
};

struct mh_spill {
  size_t in_memory;
  int fd; /* -1 while no block is in use. */
  uint32_t blocks, blocks_in_use;
  mh_buffer free_blocks;
};

/* Not /tmp, which is often memory. */
static const char *spill_directory(void) {
  const char *chosen = getenv("TMPDIR");
  return chosen && *chosen ? chosen : "/var/tmp";
}

static int open_file(mh_spill *spill) {
  char path[PATH_MAX];
  int length = snprintf(path, sizeof path, "%s/moonherd-output-XXXXXX", spill_directory());
  if (length >= (int)sizeof path) return ENAMETOOLONG;
  spill->fd = mkostemp(path, O_CLOEXEC);
  if (spill->fd < 0) return errno;
  unlink(path);
  return 0;
}

static void close_file(mh_spill *spill) {
  if (spill->fd >= 0) close(spill->fd);
  spill->fd = -1;
  spill->blocks = 0;
  mh_buffer_free(&spill->free_blocks);
}

static int spill_gc(lua_State *L) {
  close_file(lua_touserdata(L, 1));
  return 0;
}

mh_spill *mh_spill_of(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", spill_gc}, {NULL, NULL}};
  static const mh_class type = {"moonherd.Spill", metamethods, NULL};
  bool fresh;
  mh_spill *spill = mh_singleton(L, &type, sizeof *spill, &fresh);
  if (fresh) spill->fd = -1;
  return spill;
}

const char *mh_spill_push_failure(lua_State *L, int error) {
  if (error == ENOMEM) return lua_pushliteral(L, "Could not keep the output: out of memory");
  return lua_pushfstring(L, "Could not keep the output in %s (TMPDIR names another place): %s",
                         spill_directory(), strerror(error));
}

static size_t block_count(const mh_spool *spool) { return spool->blocks.size / sizeof(uint32_t); }

static int add_block(mh_spool *spool) {
  mh_spill *spill = spool->spill;
  int error = spill->fd < 0 ? open_file(spill) : 0;
  if (error) return error;
  mh_buffer *unused = &spill->free_blocks;
  uint32_t block = spill->blocks;
  if (unused->size > 0) memcpy(&block, mh_buffer_bytes(unused), sizeof block);
  if (!mh_buffer_append(&spool->blocks, &block, sizeof block)) return ENOMEM;
  if (unused->size > 0)
    mh_buffer_consume(unused, sizeof block);
  else
    spill->blocks++;
  spill->blocks_in_use++;
  return 0;
}

static void release_blocks(mh_spool *spool) {
  if (block_count(spool) == 0) return;
  mh_spill *spill = spool->spill;
  spill->blocks_in_use -= (uint32_t)block_count(spool);
  /* If memory is out, these are only not used again. */
  mh_buffer_append(&spill->free_blocks, mh_buffer_bytes(&spool->blocks), spool->blocks.size);
  mh_buffer_free(&spool->blocks);
  if (spill->blocks_in_use == 0) close_file(spill);
}

static void release_memory(mh_spool *spool) {
  if (spool->memory.capacity > 0) spool->spill->in_memory -= spool->memory.capacity;
  mh_buffer_free(&spool->memory);
}

/* Where the spool's byte at `offset` is in the file. Cuts `size` to what follows in its block. */
static off_t locate(const mh_spool *spool, size_t offset, size_t *size) {
  const uint32_t *blocks = (const uint32_t *)spool->blocks.memory;
  size_t within = offset % BLOCK;
  if (*size > BLOCK - within) *size = BLOCK - within;
  return (off_t)blocks[offset / BLOCK] * BLOCK + (off_t)within;
}

static int write_blocks(mh_spool *spool, size_t offset, const char *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    int error = (offset + done) / BLOCK < block_count(spool) ? 0 : add_block(spool);
    if (error) return error;
    size_t part = size - done;
    off_t place = locate(spool, offset + done, &part);
    ssize_t written = pwrite(spool->spill->fd, bytes + done, part, place);
    if (written < 0) return errno;
    done += (size_t)written;
  }
  return 0;
}

static int move_to_file(mh_spool *spool) {
  int error = write_blocks(spool, 0, mh_buffer_bytes(&spool->memory), spool->size);
  if (error)
    release_blocks(spool);
  else
    release_memory(spool);
  return error;
}

static bool append_in_memory(mh_spool *spool, const void *bytes, size_t size) {
  size_t capacity = spool->memory.capacity;
  if (!mh_buffer_append(&spool->memory, bytes, size)) return false;
  spool->spill->in_memory += spool->memory.capacity - capacity;
  return true;
}

static bool fits_in_memory(const mh_spool *spool, size_t size) {
  size_t needed = spool->size + size;
  return needed <= NEVER_SPILLED || needed <= spool->memory.capacity ||
         spool->spill->in_memory + needed <= MEMORY_BUDGET;
}

int mh_spool_append(mh_spool *spool, const void *bytes, size_t size, bool transient) {
  bool spilled = block_count(spool) > 0;
  bool wants_memory = !spilled && (transient || fits_in_memory(spool, size));
  if (!wants_memory || !append_in_memory(spool, bytes, size)) {
    int error = spilled ? 0 : move_to_file(spool);
    if (!error) error = write_blocks(spool, spool->size, bytes, size);
    if (error) return error;
  }
  spool->size += size;
  return 0;
}

int mh_spool_read(const mh_spool *spool, size_t offset, void *into, size_t size) {
  if (block_count(spool) == 0) {
    memcpy(into, mh_buffer_bytes(&spool->memory) + offset, size);
    return 0;
  }
  for (size_t done = 0; done < size;) {
    size_t part = size - done;
    off_t place = locate(spool, offset + done, &part);
    ssize_t count = pread(spool->spill->fd, (char *)into + done, part, place);
    if (count <= 0) return count < 0 ? errno : EIO;
    done += (size_t)count;
  }
  return 0;
}

void mh_spool_clear(mh_spool *spool) {
  release_blocks(spool);
  release_memory(spool);
  spool->size = 0;
}
