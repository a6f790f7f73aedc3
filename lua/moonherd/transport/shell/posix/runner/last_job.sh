# shellcheck shell=sh
# Runs a job that reads the channel itself. No watchdog can read it too, and no job can follow.

_isolated
# Our exit may end the channel, so the relays must finish first.
exec <&- 3>&- 6>&- 7>&- 8>&- 9>&-
wait
exit
