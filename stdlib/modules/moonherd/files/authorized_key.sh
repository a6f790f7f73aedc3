# shellcheck shell=sh
# For std.authorized_key. It needs accounts.sh and paths.sh.

# The home is the user's to change, so no link in it is followed: one could lead to root's keys.
enter_ssh() {
  home=${PWD%/}
  cd -P ./.ssh 2>/dev/null || refuse "cannot enter $home/.ssh as $(id -un)"
  { [ "$PWD" = "$home/.ssh" ] && [ ! -h authorized_keys ]; } ||
    refuse "$home/.ssh or its keys are a link"
}

# HOME UID:GID: enters .ssh, which is made if it is missing.
make_ssh() {
  herd_enter "$1"
  if [ ! -e .ssh ]; then
    mkdir -m 700 .ssh || [ -d .ssh ] || exit
    chown -h "$2" .ssh
  fi
  enter_ssh
}

# USER [only]: prints the passwd entry, "home" if that exists, and the keys after their digest.
describe_keys() {
  entry=$(account passwd "$1") || exit
  printf '%s\n' "$entry"
  home=${entry%:*}
  home=${home##*:}
  [ -n "$entry" ] && [ -d "$home" ] || exit 0
  herd_enter "$home"
  echo home
  [ -e .ssh ] || [ -h .ssh ] || exit 0
  enter_ssh
  if [ $# = 2 ] && [ -f authorized_keys2 ] && grep -q '^[^#]*AAAA' authorized_keys2; then
    refuse "sshd also accepts the keys in $PWD/authorized_keys2: declare that file absent first"
  fi
  [ -e authorized_keys ] || exit 0
  # The digest comes first, so that an edit between the two is noticed when the file is written.
  herd_hold ./authorized_keys herd_sha256 && herd_hold ./authorized_keys cat
}
