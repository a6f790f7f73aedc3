/* Why a session has failed. */
#include <stdio.h>

#include "transport/ssh/session/session.h"

static const char DAMAGED[] = "a packet was damaged on the way";

void mh_ssh_fail(mh_ssh *ssh, const char *why) {
  if (!*ssh->failure) snprintf(ssh->failure, sizeof ssh->failure, "%s", why);
}

void mh_ssh_fail_with_code(mh_ssh *ssh, int code, const char *detail) {
  /* Our callback fails to receive only for a length that overfills libssh2's buffer. */
  bool damaged = code == LIBSSH2_ERROR_DECRYPT || code == LIBSSH2_ERROR_OUT_OF_BOUNDARY ||
                 code == LIBSSH2_ERROR_SOCKET_RECV;
  char why[MH_SSH_TEXT_MAX];
  snprintf(why, sizeof why, "SSH protocol error %d: %s", code, detail);
  mh_ssh_fail(ssh, damaged && ssh->phase >= MH_SSH_ENCRYPTED ? DAMAGED : why);
}

bool mh_ssh_done(mh_ssh *ssh, ssize_t rc) {
  if (rc < 0 && rc != LIBSSH2_ERROR_EAGAIN) {
    char *detail;
    libssh2_session_last_error(ssh->lib, &detail, NULL, 0);
    mh_ssh_fail_with_code(ssh, (int)rc, detail);
  }
  return rc >= 0;
}

void mh_ssh_check_room(mh_ssh *ssh, bool had_room) {
  if (!had_room) mh_ssh_fail(ssh, "the host sent more than was asked for");
}
