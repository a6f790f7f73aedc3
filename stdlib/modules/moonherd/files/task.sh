# shellcheck shell=sh
# What the bundled tasks share: their JSON results.

json_string() {
  printf '%s\n' "$1" | LC_ALL=C tr -d '\000-\010\013-\037' | LC_ALL=C tr '\t' ' ' |
    LC_ALL=C sed 's/[\\"]/\\&/g' |
    LC_ALL=C awk '{ printf "%s%s", (NR > 1 ? "\\n" : "\""), $0 } END { printf "\"" }'
}

# succeed KEY TEXT [KEY TEXT]...
succeed() {
  separator='{'
  while [ $# -gt 0 ]; do
    printf '%s"%s":%s' "$separator" "$1" "$(json_string "$2")"
    separator=,
    shift 2
  done
  echo '}'
  exit 0
}

# The kind is the one that plans written for Bolt's own tasks look for.
fail() {
  printf '{"status":"failure","_error":{"msg":%s,"kind":"bash-error","details":{}}}\n' \
    "$(json_string "$1")"
  exit 1
}

# Runs a command quietly. If it fails, so does the task, with what it printed.
attempt() {
  printed=$("$@" 2>&1) || fail "${printed:-$* failed}"
}

# A name that starts with a dash would be taken for an option.
check_name() {
  case $1 in -*) fail "'$1' is not a valid name" ;; esac
}

# Prints a parameter's value, or nothing for JSON's null.
optional() {
  [ "$1" = null ] || printf %s "$1"
}
