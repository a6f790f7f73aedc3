#!/bin/sh
# shellcheck disable=SC1091,SC2154
. "$PT__installdir/moonherd/files/task.sh"
. "$PT__installdir/moonherd/files/systemd.sh"
. "$PT__installdir/moonherd/files/service.sh"
PATH=$PATH:/usr/sbin:/sbin

# The second call is only for the message, since `attempt` would lose the variables.
inspect() {
  service_inspect "$PT_name" 2>/dev/null || attempt service_inspect "$PT_name"
}

check_name "$PT_name"
if [ "$PT_action" != status ]; then
  inspect
  [ "$state" != missing ] || [ -n "${outdated-}" ] || fail "There is no service named '$PT_name'"
  attempt service_do "$PT_action" "$PT_name"
fi
inspect

# Under systemd, plans written for Bolt look for such text as ActiveState=active.
if [ "$manager" = systemd ]; then
  status=$(systemctl show -p MainPID -p LoadState -p ActiveState -- "$PT_name" | paste -sd , -)
elif [ "$state" = running ] || [ "$state" = unknown ]; then
  status=$state
else
  status=stopped
fi

case $PT_action in
  start | stop | restart) succeed status "$status" ;;
  *) succeed status "$status" enabled "$boot" ;;
esac
