/* libssh2 keeps every packet that nobody asks for, and forgets to free some keys. So its memory
 * has a limit, and what is left at a session's end is wiped and freed. */
#include <openssl/crypto.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "transport/ssh/session/session.h"

enum { MEMORY_MAX = 128 << 20 };

typedef struct mh_ssh_block {
  struct mh_ssh_block *next, **back;
  size_t size;
  max_align_t bytes[];
} block;

static block *block_of(void *memory) { return (block *)((char *)memory - offsetof(block, bytes)); }

void *mh_ssh_allocate(size_t size, void **abstract) {
  mh_ssh *ssh = *abstract;
  if (size > MEMORY_MAX || ssh->memory + sizeof(block) + size > MEMORY_MAX) {
    /* Without our patch, libssh2 tries a bad chacha20-poly1305 packet again until it comes here. */
    mh_ssh_fail(ssh, "the host sent more than was asked for, or a packet was damaged on the way");
    return NULL;
  }
  block *it = malloc(sizeof *it + size);
  if (!it) return NULL;
  *it = (block){.next = ssh->blocks, .back = &ssh->blocks, .size = size};
  if (it->next) it->next->back = &it->next;
  ssh->blocks = it;
  ssh->memory += sizeof *it + size;
  return it->bytes;
}

void mh_ssh_release(void *memory, void **abstract) {
  if (!memory) return;
  block *it = block_of(memory);
  *it->back = it->next;
  if (it->next) it->next->back = it->back;
  ((mh_ssh *)*abstract)->memory -= sizeof *it + it->size;
  free(it);
}

void *mh_ssh_reallocate(void *old, size_t size, void **abstract) {
  void *memory = mh_ssh_allocate(size, abstract);
  if (!memory || !old) return memory;
  size_t old_size = block_of(old)->size;
  memcpy(memory, old, size < old_size ? size : old_size);
  mh_ssh_release(old, abstract);
  return memory;
}

void mh_ssh_release_all(mh_ssh *ssh) {
  for (block *it = ssh->blocks, *next; it; it = next) {
    next = it->next;
    OPENSSL_cleanse(it->bytes, it->size);
    free(it);
  }
  ssh->blocks = NULL;
}
