# shellcheck shell=sh disable=SC2154 # The caller sets what `request` needs.
# HTTP requests from the target, for std.download and std.http. It needs paths.sh.
# curl and GNU's wget read the URL and headers from files, since arguments are there for all to see.

# Prints curl, wget, busybox or none.
http_client() {
  if command -v curl >/dev/null; then
    echo curl
  elif command -v wget >/dev/null; then
    case $(wget --version 2>&1) in
      'GNU Wget 1'*) echo wget ;;
      *BusyBox*) echo busybox ;;
      *) echo none ;;
    esac
  else
    echo none
  fi
}

# NAME LINES: prints a setting of curl's configuration for each line.
curl_settings() { put "$2" | sed -e 's/[\\"]/\\&/g' -e "s/.*/$1 = \"&\"/"; }

# URL HEADERS
ask_curl() {
  {
    curl_settings header "$2"
    curl_settings url "$1"
  } >settings
  curl -q -sS --globoff --proto =http,https -K settings -D reply -o body \
    --connect-timeout "$patience" --speed-time "$patience" --speed-limit 1 ${time_limit:+-m "$time_limit"}
}

# URL HEADERS: exit codes 6 and 8 mean only that the status was not a success.
ask_wget() {
  put "$2" | sed 's/^/header = /' >headers
  put "$1" >url
  WGETRC=headers within_limit wget -nv -S -i url -O body -t 1 -T "$patience" --max-redirect 0 \
    --content-on-error --auth-no-challenge 2>reply
  case $? in 0 | 6 | 8) ;; *) explain_wget ;; esac
}

# URL: it follows redirects by itself, and fails without a body for a status that is not a success.
ask_busybox() {
  within_limit wget -q -S -O body "$1" 2>reply || grep -q 'server returned error' reply || explain_wget
}

# COMMAND...
within_limit() {
  if [ -n "$time_limit" ] && command -v timeout >/dev/null; then set -- timeout "$time_limit" "$@"; fi
  LC_ALL=C "$@"
}

explain_wget() {
  # The URL may hold credentials.
  sed -e '/^  /d' -e '/:\/\//d' reply | grep . >&2 || echo 'the answer did not come, or only in part' >&2
  return 1
}

# URL: sets $origin to all before its path, and $server to that without a user and password.
split_url() {
  authority=${1#*://}
  authority=${authority%%[/?#]*}
  origin=${1%%://*}://$authority
  server=${1%%://*}://${authority##*@}
}

# LOCATION: points $next_url there. Credentials go on only to the server that they were given for.
redirect() {
  split_url "$next_url"
  path=${next_url#"$origin"}
  path=${path%%[?#]*}
  case $1 in
    "$server" | "$server"/*) next_url=$origin${1#"$server"} ;;
    http://* | https://* | //*)
      case $1 in //*) next_url=${origin%%//*}$1 ;; *) next_url=$1 ;; esac
      next_headers=
      ;;
    /*) next_url=$origin$1 ;;
    \?*) next_url=$origin$path$1 ;;
    *) next_url=$origin${path%/*}/$1 ;;
  esac
}

# Gets $url with $client and the lines of $headers, in a private directory. It leaves the file ./body
# and sets $status, or says why not and fails. Redirects are followed if $follows is set. A server
# may be silent for $patience seconds, and one exchange may take $time_limit if that is set.
request() {
  next_url=$url
  next_headers=$headers
  for _ in 0 1 2 3 4 5 6 7 8 9 10; do
    : >body
    "ask_$client" "$next_url" "$next_headers" || return
    statuses=$(sed -n 's/^ *HTTP\/[0-9.]* \([2-9][0-9][0-9]\).*/\1/p' reply)
    status=${statuses##*[!0-9]}
    [ "$client" != busybox ] || [ -n "$follows" ] || status=${statuses%%[!0-9]*}
    location=$(tr -d '\r' <reply | sed -n 's/^ *[Ll][Oo][Cc][Aa][Tt][Ii][Oo][Nn]: *\([^ ]*\).*/\1/p' | sed 1q)
    case $status in
      '') explain_wget || return ;;
      30[12378]) [ -n "$follows" ] && [ -n "$location" ] || return 0 ;;
      *) return 0 ;;
    esac
    redirect "$location"
  done
  echo 'too many redirects' >&2
  return 1
}
