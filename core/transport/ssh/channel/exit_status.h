/* libssh2 reports 0 for a status that never came, and has no call to tell. So we preset its private
 * field. */
#pragma once

#include <libssh2.h>
#include <stdbool.h>

enum { MH_SSH_NO_STATUS = -1 };

/* Whether this libssh2 keeps the status as we assume. Nothing may be preset unless it does. */
bool mh_ssh_can_preset_status(void);

void mh_ssh_preset_status(LIBSSH2_CHANNEL *channel);
