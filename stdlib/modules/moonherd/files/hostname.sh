# shellcheck shell=sh
# For std.hostname. It needs paths.sh.

describe_hostname() {
  [ -e /proc/sys/kernel/hostname ] || refuse 'only Linux takes its name from /etc/hostname'
  uname -n
}

# NAME: minimal systems lack the command, and containers have the file read-only.
set_hostname() {
  if command -v hostname >/dev/null; then hostname "$1"; else echo "$1" >/proc/sys/kernel/hostname; fi
}
