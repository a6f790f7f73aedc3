# shellcheck shell=sh disable=SC2086
# Takes in a tree's archive. The controller adds a call of one of these functions for each entry.

receive archive

# directory NAME MODE
directory() { mkdir -m "$2" "$1" || exit 1; }

# link NAME TARGET
link() { ln -s -- "$2" "$1" || exit 1; }

# file NAME MODE FIRST_BYTE SIZE
file() {
  tail -c "+$3" archive 2>/dev/null | first_bytes "$4" >"$1" || exit 1
  [ "$4" = 0 ] || [ -s "$1" ] || fail "tail could not cut $1 out of the archive"
  chmod "$2" "$1" || exit $CHMOD
}
