# shellcheck shell=sh disable=SC2034,SC2154
# The functions that survey.lua calls.
#
# A path that cannot be looked at is swapped for one that can. So the lines of output stay in step
# with the paths, and no name needs to be parsed. Lists are built as references to the arguments,
# since `set -- "$@" ...` would copy them all each time.

herd_newline=$_nl # The runner keeps a newline there.

# herd_place DIRECTORY: prints its physical path, even if its last parts do not exist yet. Prints
# "denied" if it cannot be entered, and "unknown" if it is behind a broken link. Prints "!" and why
# if the rule of links.sh forbids the way there.
herd_place() {
  rest=
  until cd -P "${1:-/}" 2>/dev/null; do
    if [ -d "${1:-/}" ]; then
      printf 'denied\0'
      return
    elif [ -h "$1" ]; then
      printf 'unknown\0'
      return
    fi
    rest=/${1##*/}$rest
    set -- "${1%/*}"
  done
  if [ "${PWD%/}" = "$1" ] || why=$(herd_resolve "$1/" 2>&1); then
    printf '%s\0' "${PWD%/}$rest"
  else
    printf '!%s\0' "$why"
  fi
}

# herd_stat PATH...: prints a line with "y" or "n" for whether each exists, and then a line for each.
herd_stat() {
  there=
  words=
  n=0
  for path do
    n=$((n + 1))
    if [ -e "$path" ] || [ -h "$path" ]; then
      there=${there}y
      words="$words \"\${$n}\""
    else
      there=${there}n
      words="$words /"
    fi
  done
  eval "set -- $words"
  echo "$there"
  # GNU's stat, or else BSD's.
  stat -c '%f %u %g %h %d:%i %U/%G' "$@" 2>/dev/null || stat -f '%Xp %u %g %l %d:%i %Su/%Sg' "$@"
}

herd_readable() { [ -f "$1" ] && [ ! -h "$1" ] && [ -r "$1" ]; }

# herd_sums PATH...: sets $sums to a line for each. A name with a newline is left to herd_text.
herd_sums() {
  words=
  n=0
  for path do
    n=$((n + 1))
    case $path in
      *"$herd_newline"*) path=
    esac
    if herd_readable "$path"; then
      words="$words \"\${$n}\""
    else
      words="$words /dev/null"
    fi
  done
  sums=$(eval "herd_sha256 $words")
}

# herd_text LINE_OF_SUMS KNOWN_SUM LIMIT PATH: prints $herd_break and the file's SHA-256. Unless that
# is KNOWN_SUM, up to LIMIT bytes of the file follow.
herd_text() {
  printf %s "$herd_break"
  { herd_readable "$4" && herd_resolve "$4" 2>/dev/null; } || return 0
  case $4 in
    *"$herd_newline"*) sum=$(herd_sha256 <"$4") ;;
    *) sum=${1#\\} ;; # sha256sum puts a backslash first if it has escaped the name.
  esac
  printf %.64s "$sum"
  case $sum in
    "$2"*) ;;
    *) herd_hold "$herd_physical" first_bytes "$3" || exit ;;
  esac
}
