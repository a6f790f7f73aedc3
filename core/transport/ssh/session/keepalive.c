/* Finds out that a host has gone silent. */
#include "transport/ssh/session/session.h"

/* It counts intervals rather than time, so a loop that stood still does not blame the host. */
static void on_keepalive(uv_timer_t *timer) {
  mh_ssh *ssh = ((mh_ssh_timer *)timer)->ssh;
  mh_ssh_recall(ssh);
  if (ssh->channels && ssh->wire.silent_intervals++ >= ssh->silent_limit)
    mh_ssh_fail(ssh, "the host stopped answering keepalives");
  else if (ssh->channels && !*ssh->failure)
    mh_ssh_done(ssh, libssh2_keepalive_send(ssh->lib, NULL));
  mh_ssh_pump(ssh, NULL);
}

void mh_ssh_start_keepalive(mh_ssh *ssh, uint64_t milliseconds, int limit) {
  ssh->silent_limit = limit;
  libssh2_keepalive_config(ssh->lib, true, 1); /* Our timer sets the pace. */
  uv_timer_start(&ssh->keepalive->uv, on_keepalive, milliseconds, milliseconds);
}
