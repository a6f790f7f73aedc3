# shellcheck shell=sh
# Directories that are made for a change, and go again if it fails. It needs paths.sh.

deepest_tentative=

# DIRECTORY: as make_directories.
make_tentative_directories() {
  deepest_tentative=$1
  above_tentative=$1
  until [ -e "$above_tentative/" ]; do
    above_tentative=${above_tentative%/*}
  done
  make_directories "$1"
}

keep_tentative_directories() { deepest_tentative=; }

drop_tentative_directories() {
  while [ -n "$deepest_tentative" ] && [ "$deepest_tentative" != "$above_tentative" ]; do
    rmdir "$deepest_tentative" 2>/dev/null || return 0
    deepest_tentative=${deepest_tentative%/*}
  done
}
