# shellcheck shell=sh
# For std.authorized_key. It needs accounts.sh and paths.sh.

# The home is the user's to change, so no link in it is followed: one could lead to root's keys.
enter_ssh() {
  home=${PWD%/}
  cd -P ./.ssh 2>/dev/null || refuse "cannot enter $home/.ssh as $(id -un)"
  { [ "$PWD" = "$home/.ssh" ] && [ ! -h authorized_keys ]; } ||
    refuse "$home/.ssh or its keys are a link"
}

# USER: prints the passwd entry, "home" if that exists, and the keys after their digest.
describe_keys() {
  entry=$(account passwd "$1") || exit
  printf '%s\n' "$entry"
  home=${entry%:*}
  home=${home##*:}
  [ -n "$entry" ] && [ -d "$home" ] || exit 0
  cd -P "$home" || exit
  echo home
  [ -e .ssh ] || [ -h .ssh ] || exit 0
  enter_ssh
  [ ! -e authorized_keys ] || { herd_sha256 <authorized_keys && cat authorized_keys; }
}
