# shellcheck shell=sh

# first_bytes COUNT: copies that much of its input.
# OpenBSD's `head` has no -c. `dd` counts reads, so it is exact only with reads of one byte, which
# is slow.
first_bytes() {
  if [ "${_head:=$(echo ok | head -c 1 2>/dev/null)}" = o ]; then
    head -c "$1"
  else
    dd ibs=1 obs=65536 count="$1" 2>/dev/null || {
      echo "neither head -c nor dd could copy the data" >&2
      return 1
    }
  fi
}
