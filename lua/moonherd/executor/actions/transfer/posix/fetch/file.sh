# shellcheck shell=sh disable=SC2154
# Unless $source is a directory, prints a header and its content, and ends the script.

if [ ! -d "$source" ]; then
  # `ls` says why it cannot be reached.
  [ -e "$source" ] || why=$(ls -Ld "$source" 2>&1) || fail "${why##*: }"
  [ -f "$source" ] || fail "it is not a regular file"
  [ -r "$source" ] || fail "Permission denied"
  inspect "$source"
  printf 'file %o %s\n' "$bits" "$bytes"
  exec cat "$source"
fi
