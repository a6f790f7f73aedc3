# shellcheck shell=sh
# Unpacks a tree. tar accepts an archive that is cut between entries, so the last is called `whole`.

tar -xpmof - || exit 1
[ -d whole ] || fail "only part of it arrived"
