# shellcheck shell=sh
# For std.sysctl. It needs paths.sh.

# NAME VALUE: some versions of sysctl report success for a setting that they could not write.
sysctl_set() {
  name=$1
  value=$2
  sysctl -w "$name=$value" >/dev/null
  set -f
  # shellcheck disable=SC2046 # Splitting turns its tabs into single spaces.
  set -- $(sysctl -n "$name")
  [ "$*" = "$value" ] || refuse "the kernel has '$*' for it instead"
}
