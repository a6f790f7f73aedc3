# shellcheck shell=sh
# For std.directory.

# PATH: prints the names in it, each followed by a NUL.
list_directory() {
  [ -d "$1" ] || exit 0
  cd "$1" && [ -r . ] || exit
  for name in * .[!.]* ..?*; do
    if [ -e "$name" ] || [ -h "$name" ]; then printf '%s\0' "$name"; fi
  done
}
