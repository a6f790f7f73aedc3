# shellcheck shell=sh
# Runs jobs on a target that cannot have relays. Each job gets two `cat`s of its own, and a
# subshell for the watchdog.

# _isolated [COMMAND...]: runs the job and then COMMAND. The end marks leave only when nothing holds
# the job's pipes open.
_isolated() {
  { { _run; "$@"; } 7>&1 | cat >&9; } 6>&1 | cat
  _mark .
  _mark . >&9
}

_watched() {
  {
    _watchdog kill -0 $$ >/dev/null 6>&- 7>&- 9>&- &
    _isolated kill -USR1 $!
  } </dev/null
  wait $!
}

exec 9>&2 2>/dev/null
