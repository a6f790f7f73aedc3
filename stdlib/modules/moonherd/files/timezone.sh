# shellcheck shell=sh
# For std.timezone. It needs paths.sh.

zones=/usr/share/zoneinfo

# ZONE: prints where /etc/localtime leads. It fails if there is no such zone, since the C library
# would silently use UTC.
describe_zone() {
  { [ -f "$zones/$1" ] && [ "$(dd if="$zones/$1" bs=4 count=1 2>/dev/null)" = TZif ]; } ||
    refuse "there is no such zone in $zones, which the package tzdata fills"
  if [ ! -e /etc/localtime ]; then
    echo none
  elif [ -h /etc/localtime ]; then
    readlink /etc/localtime
  elif [ "$(herd_sha256 </etc/localtime)" = "$(herd_sha256 <"$zones/$1")" ]; then
    echo "$zones/$1"
  else
    echo 'a copy of another zone'
  fi
}

# ZONE
set_zone() (
  stage_in /etc
  ln -s "$zones/$1" localtime
  mv -f localtime ..
  # systemd itself watches the link, but what timedatectl shows is cached.
  if [ -d /run/systemd/system ] && systemctl -q is-active systemd-timedated; then
    systemctl try-restart systemd-timedated
  fi
)
