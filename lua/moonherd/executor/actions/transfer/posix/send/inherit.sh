# shellcheck shell=sh disable=SC2015,SC2086,SC2154,SC3017,SC3065,SC3067
# Gives the new file the owner, group, mode and ACL of the one that it replaces.

# In a sticky directory such as /tmp, anyone could have put the old file there to get the new one.
if [ -f "$old" ] && { [ ! -k .. ] || [ -O "$old" ]; }; then
  inspect "$old"
  # With an ACL the group's bits are its mask, which alone would let the group in. Only cp copies one.
  case $listing in
    ??????????+*) cp -p "$old" copy && chmod u+w copy && cat new >copy && mv -f copy new || exit $CHMOD
  esac
  chown "$uid:$gid" new 2>/dev/null || chgrp "$gid" new 2>/dev/null
  [ -n "$mode" ] || mode=$(printf %o "$bits")
fi
