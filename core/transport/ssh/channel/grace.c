/* The time that a channel gets to end. */
#include "transport/ssh/channel/channel.h"

enum { GRACE_TICK_MS = 200 };

/* Returns whether any channel is still in its grace. */
static bool tick(mh_ssh *ssh) {
  bool any = false;
  for (mh_ssh_channel *it = ssh->channels; it; it = it->next) {
    bool closing = it->stage == CLOSING && it->quiet_ticks < MH_SSH_CLOSING_TICKS;
    if (!closing && (!it->exited || !it->stream)) continue;
    if (closing || !it->checking) it->quiet_ticks++;
    any = true;
  }
  return any;
}

static void on_grace(uv_timer_t *timer) {
  mh_ssh *ssh = ((mh_ssh_timer *)timer)->ssh;
  mh_ssh_recall(ssh);
  if (!tick(ssh)) uv_timer_stop(timer);
  mh_ssh_pump(ssh, NULL);
}

void mh_ssh_start_grace(mh_ssh *ssh) {
  if (!uv_is_active((uv_handle_t *)&ssh->grace->uv))
    uv_timer_start(&ssh->grace->uv, on_grace, GRACE_TICK_MS, GRACE_TICK_MS);
}
