#!/bin/sh
# shellcheck disable=SC2154
# shellcheck source=stdlib/modules/moonherd/files/task.sh
. "$PT__installdir/moonherd/files/task.sh"
PATH=$PATH:/usr/sbin:/sbin

[ "$(id -u)" = 0 ] || fail "Only root can reboot; use --run-as root"

# The result needs a moment to get out.
delay=$(optional "$PT_timeout" | sed 's/^0*//')
[ "${delay:-0}" -ge 3 ] || delay=3
message=$(optional "$PT_message")

if [ "$PT_shutdown_only" = true ]; then flag=-h direct=poweroff; else flag=-r direct=reboot; fi
if command -v shutdown >/dev/null; then
  set -- shutdown "$flag" -- now ${message:+"$message"}
elif command -v "$direct" >/dev/null; then
  set -- "$direct"
else
  fail "There is neither a shutdown nor a $direct command"
fi

cd / || exit
# shellcheck disable=SC2016
nohup sh -c 'sleep "$0"; exec "$@"' "$delay" "$@" </dev/null >/dev/null 2>&1 &
printf '{"status":"queued","timeout":%d}\n' "$delay"
