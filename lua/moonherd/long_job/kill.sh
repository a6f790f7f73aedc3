# shellcheck shell=sh disable=SC2086,SC2154
# Ends all in the job's session: with TERM, and after $_grace tenths of a second with KILL.

# _signal NAME: fails if the session has no process left. A session's id is not given to a new
# process while it has members, so it stays safe to signal.
_signal() {
  _found=1
  for _stat in /proc/[0-9]*/stat; do
    # The fields after the program's name make $2 its state, and $5 its session.
    read -r _line <$_stat && set -- $1 ${_line##*") "} && [ "$5" = $_pid ] && [ $2 != Z ] &&
      kill -$1 ${_line%% *} && _found=0
  done
  # Without /proc, only the keeper's process group can be reached.
  [ -e /proc/$$/stat ] || { kill -$1 -$_pid && _found=0; }
  return $_found
} 2>/dev/null

# _repeat SIGNAL TIMES: sends it ten times a second, until no process is left.
_repeat() {
  _naps=0
  while _signal $1 && [ $((_naps += 1)) -le $2 ]; do
    sleep .1
  done
}

if _alive; then
  _signal TERM
  _signal CONT
  _repeat 0 $_grace
  _repeat KILL 50
  _alive || [ -s status ] || echo 137 >status
fi
