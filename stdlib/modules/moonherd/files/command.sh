# shellcheck shell=sh
# The guards of std.command. Each ends the probe if the command need not run, or if it cannot tell.

not_due() {
  echo 'done'
  exit 0
}

# PATH
done_if_exists() {
  [ ! -e "$1" ] || not_due
  above=${1%/*}
  while [ -n "$above" ] && [ ! -e "$above" ]; do
    above=${above%/*}
  done
  if [ -d "$above" ] && [ ! -x "$above" ]; then
    printf 'permission denied above %s\n' "$1" >&2
    exit 1
  fi
}

# Ends the probe with the $status of only_if, and what it $said.
guard_failed() {
  printf 'only_if could not run%s\n' "${said:+: $said}" >&2
  exit "$status"
}

# SCRIPT: a missing program is an answer, as the command may be what installs it.
done_if_succeeds() {
  if (eval "set --; $1") >/dev/null 2>&1; then not_due; fi
}

# SCRIPT KIND: a shell gives 126 or 127 for what it cannot start, and 128 and a signal's number for
# what was killed. But dash's `command -v` also says no with 127, which KIND "lookup" allows for. In
# a pipeline or after a syntax error, only the shell's message tells.
done_if_says_no() {
  said=$(eval "set --; $1" 2>&1 >/dev/null)
  status=$?
  [ "$status" != 0 ] || return 0
  case $said in
    *"${0##*/}: "*': not found'* | *"${0##*/}: "*': command not found'*) guard_failed ;;
    *"${0##*/}: "*': inaccessible or not found'* | *"${0##*/}: "*[Ss]'yntax error'*) guard_failed ;;
  esac
  case $status:$2 in
    127:lookup) ;;
    12[679]:* | 1[345][0-9]:*) guard_failed ;;
  esac
  not_due
}
