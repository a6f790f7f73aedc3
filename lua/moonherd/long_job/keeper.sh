# shellcheck shell=sh
# keeper DIRECTORY COMMAND...: leads the job's session, runs the command and records its exit code.
# It uses only built-ins, since the job may have any PATH.

trap : HUP INT TERM # It outlasts a signal to the session.
echo $$ >"$1/pid"
(
  _path=$1
  shift
  unset SHLVL
  echo started
  exec "$@" >>"$_path/stdout" 2>>"$_path/stderr"
)
echo $? >"$1/status"
