# shellcheck shell=sh
# Runs the one job of a runner on a terminal. The job must have the terminal itself, not a pipe.

exec 6>&1 7>&1 2>/dev/null
_out=
_err=

_isolated() {
  _run
  _mark .
  _mark .
}
