# shellcheck shell=sh disable=SC2154
# Takes in a file, unless something that it cannot replace is in its way.

[ ! -d "$old" ] || fail "$leaf is a directory"
[ ! -e "$old" ] || [ -f "$old" ] || [ -L "$old" ] || fail "$leaf is not a regular file"
receive new
