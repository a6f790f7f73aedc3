# shellcheck shell=sh disable=SC2034,SC2154 # Variables are shared with request.sh.
# std.http. It needs paths.sh.
# include request

# STATUSES TEXT: asks once, and sets $problem to what is wrong, or to nothing.
try_health() {
  problem=
  if ! request 2>said; then
    problem=$(cat said)
    return
  fi
  case " $1 " in
    *" $status "*) ;;
    *) problem="the status is $status" ;;
  esac
  if [ -z "$problem" ] && [ -n "$2" ]; then
    put "$2" >text
    LC_ALL=C grep -qF -f text body || problem="the body lacks the text"
  fi
}

# URL HEADERS IS_PRIVATE FOLLOWS STATUSES TEXT SECONDS: prints "healthy", "unfit" or "unhealthy",
# and then why.
await_health() {
  url=$1
  headers=$2
  follows=$4
  client=$(http_client)
  case $client:$3 in
    none:*) echo 'unfit the target has neither curl nor wget' && return ;;
    busybox:yes) echo "unfit BusyBox's wget would show the credentials to other users: install curl" && return ;;
  esac
  staged=$(mktemp -d 2>/dev/null || mktemp -d "$HOME/.moonherd.XXXXXXXX") || exit
  tidy_at_exit
  cd "$staged" || exit
  deadline=$(($(date +%s) + $7))
  while :; do
    # One request that hangs must not use up the whole wait.
    time_limit=$((deadline - $(date +%s)))
    [ "$time_limit" -ge 2 ] || time_limit=2
    patience=$((time_limit > 10 ? 10 : time_limit))
    try_health "$5" "$6"
    [ -n "$problem" ] || break
    if [ "$7" = 0 ] || [ "$(date +%s)" -gt "$deadline" ]; then
      printf 'unhealthy %s\n' "$problem"
      return
    fi
    sleep 0.3 2>/dev/null || sleep 1
  done
  echo healthy
}
