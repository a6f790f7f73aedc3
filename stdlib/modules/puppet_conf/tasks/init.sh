#!/bin/sh
# shellcheck disable=SC1091,SC2154
. "$PT__installdir/moonherd/files/task.sh"
PATH=$PATH:/opt/puppetlabs/bin

check_name "$PT_setting"
case $PT_action in
  set)
    status=$(optional "${PT_value-}")
    [ -n "$status" ] || fail "The action set needs a value"
    attempt puppet config set --section "$PT_section" "$PT_setting" "$status"
    ;;
  *)
    verb=delete
    [ "$PT_action" = delete ] || verb=print
    # Its warnings on stderr are no part of the value.
    status=$(puppet config "$verb" --section "$PT_section" "$PT_setting") ||
      fail "puppet config $verb failed"
    ;;
esac
succeed status "$status" setting "$PT_setting" section "$PT_section"
