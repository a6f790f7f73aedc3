#!/bin/sh
# shellcheck disable=SC1091,SC2154
. "$PT__installdir/moonherd/files/task.sh"
. "$PT__installdir/moonherd/files/service.sh"
PATH=$PATH:/usr/sbin:/sbin

check_name "$PT_name"
if [ "$PT_action" != status ]; then
  service_exists "$PT_name" || fail "There is no service named '$PT_name'"
  attempt service_do "$PT_action" "$PT_name"
fi

# Under systemd, plans written for Bolt look for such text as ActiveState=active.
if [ "$(service_manager)" = systemd ]; then
  status=$(systemctl show -p MainPID -p LoadState -p ActiveState -- "$PT_name" | paste -sd , -)
elif service_running "$PT_name"; then
  status=running
else
  status=stopped
fi

case $PT_action in
  start | stop | restart) succeed status "$status" ;;
  *) succeed status "$status" enabled "$(service_boot "$PT_name")" ;;
esac
