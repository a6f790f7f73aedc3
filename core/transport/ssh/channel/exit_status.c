#include "transport/ssh/channel/exit_status.h"

#include <threads.h>

enum {
  SLOTS = 256,       /* More ints than a channel has. */
  FIRST_MARK = 1000, /* So that no constant, such as 0, passes for a mark. */
};

static int status_slot = -1;

static int status_of(int *slots) {
  return libssh2_channel_get_exit_status((LIBSSH2_CHANNEL *)slots);
}

/* Has the getter read a stand-in whose every int is marked, and then checks its answer. */
static void find_status_slot(void) {
  _Alignas(void *) int slots[SLOTS];
  for (int i = 0; i < SLOTS; i++) slots[i] = FIRST_MARK + i;
  int mark = status_of(slots);
  if (mark < FIRST_MARK || mark >= FIRST_MARK + SLOTS) return;
  slots[mark - FIRST_MARK] = MH_SSH_NO_STATUS;
  if (status_of(slots) == MH_SSH_NO_STATUS) status_slot = mark - FIRST_MARK;
}

bool mh_ssh_can_preset_status(void) {
  static once_flag once = ONCE_FLAG_INIT; /* Each thread's Lua state loads the module. */
  call_once(&once, find_status_slot);
  return status_slot >= 0;
}

void mh_ssh_preset_status(LIBSSH2_CHANNEL *channel) {
  ((int *)channel)[status_slot] = MH_SSH_NO_STATUS;
}
