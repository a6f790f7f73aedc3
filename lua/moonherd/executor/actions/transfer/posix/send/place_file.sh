# shellcheck shell=sh disable=SC2086,SC2154
# Gives the new file its owner and mode, and only then its name.

[ -z "$owner" ] || chown -- "$owner" new || exit $CHOWN
mode=${mode:-$new_mode}
[ -z "$mode" ] || chmod "$mode" new || exit $CHMOD
mv -f new "$old" || exit $MV
