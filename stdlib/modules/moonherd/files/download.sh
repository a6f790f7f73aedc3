# shellcheck shell=sh disable=SC2034,SC2154 # Variables are shared with request.sh.
# std.download. It needs paths.sh.
# include request

# EXIT_CODE MESSAGE: the code tells the cause where credentials keep the message from being shown.
fail_download() {
  printf '%s\n' "$2" >&2
  exit "$1"
}

# CLIENT URL HEADERS PATIENCE FILE: in a stage. What may be a passing fault gets two more tries.
download() (
  client=$1
  url=$2
  headers=$3
  patience=$4
  follows=yes
  time_limit=
  scratch=$(mktemp -d ./request.XXXXXXXX)
  cd "$scratch" || exit
  for pause in 1 2 ''; do
    request 2>said || status=
    case $status in '' | 408 | 429 | 50[0234]) ;; *) break ;; esac
    [ -z "$pause" ] || sleep "$pause"
  done
  case $status in
    200) ;;
    '') fail_download 69 "$(cat said)" ;;
    401 | 403) fail_download 77 "the server answered with status $status" ;;
    *) fail_download 66 "the server answered with status $status" ;;
  esac
  # A copy of the old file is there to pass on its access lists.
  if [ -e "../$5" ]; then cat body >"../$5"; else mv body "../$5"; fi
)

# FILE SHA256
expect_download() {
  sum=$(herd_sha256 <"$1")
  [ "${sum%% *}" = "$2" ] || fail_download 65 "what was downloaded has the SHA-256 ${sum%% *}, not $2"
}
