/* A session's timers: keepalives, and the grace that a channel gets to end. */
#include <stdlib.h>

#include "transport/ssh/channel.h"

enum { GRACE_TICK_MS = 200 };

struct mh_ssh_timer {
  uv_timer_t uv;
  mh_ssh *ssh;
};

/* It counts intervals rather than time, so a loop that stood still does not blame the host. */
static void on_keepalive(uv_timer_t *timer) {
  mh_ssh *ssh = ((struct mh_ssh_timer *)timer)->ssh;
  mh_ssh_recall(ssh);
  if (ssh->channels && ssh->silent_intervals++ >= ssh->silent_limit)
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

static void on_grace(uv_timer_t *timer) {
  mh_ssh *ssh = ((struct mh_ssh_timer *)timer)->ssh;
  mh_ssh_recall(ssh);
  if (!mh_ssh_channels_tick(ssh)) uv_timer_stop(timer);
  mh_ssh_pump(ssh, NULL);
}

void mh_ssh_start_grace(mh_ssh *ssh) {
  if (!uv_is_active((uv_handle_t *)&ssh->grace->uv))
    uv_timer_start(&ssh->grace->uv, on_grace, GRACE_TICK_MS, GRACE_TICK_MS);
}

static struct mh_ssh_timer *new_timer(mh_ssh *ssh, uv_loop_t *loop) {
  struct mh_ssh_timer *timer = calloc(1, sizeof *timer);
  if (!timer) return NULL;
  uv_timer_init(loop, &timer->uv);
  uv_unref((uv_handle_t *)&timer->uv);
  timer->ssh = ssh;
  return timer;
}

bool mh_ssh_open_timers(mh_ssh *ssh, uv_loop_t *loop) {
  ssh->keepalive = new_timer(ssh, loop);
  ssh->grace = new_timer(ssh, loop);
  return ssh->keepalive && ssh->grace;
}

void mh_ssh_close_timers(mh_ssh *ssh) {
  if (ssh->keepalive) mh_handle_free(ssh->keepalive);
  if (ssh->grace) mh_handle_free(ssh->grace);
  ssh->keepalive = ssh->grace = NULL;
}
