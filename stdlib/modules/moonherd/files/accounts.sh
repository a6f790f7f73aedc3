# shellcheck shell=sh
# Looking up users and groups.

# DATABASE NAME: prints its line of passwd, group or shadow, or nothing.
account() {
  if command -v getent >/dev/null; then
    getent "$1" "$2" || [ $? = 2 ]
  else
    awk -F: -v name="$2" '$1 == name' "/etc/$1"
  fi
}
