# shellcheck shell=sh
# Looking up users and groups.

# DATABASE NAME...: prints the line of passwd, group or shadow for each name or number that has one.
account() {
  if command -v getent >/dev/null; then
    getent "$@" || [ $? = 2 ]
    return
  fi
  database=$1
  shift
  for key do
    awk -F: -v key="$key" '(key ~ /^[0-9]+$/ ? $3 : $1) == key { print; exit }' "/etc/$database" || return
  done
}

# DATABASE NAME COMMAND...: runs a command that adds the account. If someone else got there first,
# the resource is decided again.
add_account() {
  database=$1
  added=$2
  shift 2
  [ -z "$(account "$database" "$added")" ] || exit 75
  "$@" && return
  set -- $?
  # The shadow tools say 9 for a name that is taken.
  [ "$1" != 9 ] || [ -z "$(account "$database" "$added")" ] || exit 75
  exit "$1"
}
