# shellcheck shell=sh disable=SC2046,SC2086,SC2154,SC3013
# Stops a job, with all that it started.

_kids() { cat /proc/$1/task/*/children || pgrep -P $1; }

# Whether a process is the watchdog or a relay. The relays are known by their working directory.
_helper() { [ $1 = "$_self" ] || [ /proc/$1/cwd -ef /proc/$1/fd ]; }

# Lists these processes and their descendants. Each is stopped first, so it cannot fork unseen.
_freeze() {
  for _pid; do
    _helper $_pid && continue
    kill -STOP $_pid && echo $_pid
    _freeze $(_kids $_pid)
  done
}

# _stop RUNNER: ends the job of the runner with that process id.
_stop() {
  trap '' USR1 HUP PIPE TERM
  _all=$(_kids $1)

  # Orphans are no longer descendants, but they still write to the job's pipe.
  _pipe=/proc/$1/fd/6
  for _fd in /proc/[0-9]*/fd/1; do
    [ -p $_fd ] && [ $_fd -ef $_pipe ] && _fd=${_fd#/proc/} && _all="$_all ${_fd%%/*}"
  done

  _all=$(_freeze $_all)
  kill -TERM $_all
  kill -CONT $_all

  # They get two seconds in all to end. A zombie has ended.
  _naps=0
  for _pid in $_all; do
    while kill -0 $_pid && ! grep -q ') Z ' /proc/$_pid/stat && [ $((_naps += 1)) -lt 40 ]; do
      sleep .05
    done
  done
  kill -KILL $(_freeze $_all)
  _tidy
}
