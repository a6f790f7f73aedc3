# shellcheck shell=sh disable=SC2154
# The two files of a std.repository. Its source file names the key that came with it in a comment.

# SOURCE KEY: prints "FACT VALUE" lines, then an empty line and the source file.
repository_status() {
  echo "manager $package_manager"
  if [ -e "$2" ]; then
    sum=$(herd_sha256 <"$2") || return
    echo "key ${sum%% *}"
    ! repository_claimed "$1" "$2" || echo 'claimed yes'
  fi
  [ -e "$1" ] || return 0
  printf 'exists yes\n\n'
  cat "$1"
}

# SOURCE KEY: whether a source file beside SOURCE brought that key.
repository_claimed() {
  grep -qsxF "# Key: $2" "${1%/*}"/*
}

# SOURCE KEY: removes the key, unless another source has it too, as apk's may.
repository_release() {
  repository_claimed "$1" "$2" || rm -f "$2"
}

# SOURCE KEY: puts both back as they are now, unless repository_commit is reached.
repository_begin() {
  repository_saved=$(mktemp -d)
  repository_source=$1
  repository_key=$2
  [ ! -e "$1" ] || cp -p "$1" "$repository_saved/source"
  [ ! -e "$2" ] || cp -p "$2" "$repository_saved/key"
  trap repository_roll_back EXIT
  trap 'exit 1' HUP INT PIPE TERM
}

repository_roll_back() {
  repository_restore "$repository_saved/source" "$repository_source"
  [ -z "$repository_key" ] || repository_restore "$repository_saved/key" "$repository_key"
  rm -rf "$repository_saved"
}

# SAVED FILE
repository_restore() {
  if [ -e "$1" ]; then cp -p "$1" "$2"; else rm -f "$2"; fi
}

# NAME: a repository that cannot be read would make every later install fail, so it does not stay.
repository_commit() {
  package_quietly package_do check_repository "$1" "$repository_source"
  trap - EXIT
  rm -rf "$repository_saved"
}
