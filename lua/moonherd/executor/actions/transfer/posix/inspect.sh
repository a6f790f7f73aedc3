# shellcheck shell=sh disable=SC2034,SC2086

# inspect PATH: sets $bits (the permissions), $uid, $gid and $bytes. POSIX has `ls` but no `stat`.
inspect() {
  listing=$(ls -lLnd "$1") || exit 1
  set -f
  set -- $listing
  set +f
  flags=${1#?}
  uid=$3
  gid=$4
  bytes=$5
  bits=0
  for _ in 1 2 3 4 5 6 7 8 9; do
    case $flags in
      [-ST]*) bits=$((bits * 2)) ;;
      *) bits=$((bits * 2 + 1)) ;;
    esac
    flags=${flags#?}
  done
}
