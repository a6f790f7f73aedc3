# shellcheck shell=sh
# What std.package, std.repository and the package task share. Each file in package/ defines these
# for one manager, as apt_status and so on. They return on failure, as `set -e` may be off.
#
#   status NAME...           For each that is known, "NAME FACT [VALUE]" lines: `version V`, `broken`,
#                            `leftovers`, `automatic`, `held`, or `provider NAME`.
#   newest INDEXES NAME...   "NAME newest VERSION" lines, by indexes that are `fresh` or `cached`.
#   install NAME VERSION...  One transaction. A VERSION may be empty, or hold a *.
#   install_file NAME FILE
#   remove NAME...           These three fail rather than remove a package that was not named.
#   mark NAME...             Notes that they were asked for, and are not mere dependencies.
#   hold NAME..., unhold NAME...

# The words that the package task adds to the manager's own when it changes something.
package_options=${package_options-}
package_records=/var/lib/moonherd/packages
# shellcheck disable=SC2034 # The managers' files use it.
package_lock_seconds=300

package_fail() {
  printf '%s\n' "$*" >&2
  return 1
}

# Sets $package_manager.
package_detect() {
  # FreeBSD is asked by name: elsewhere pkg is some other program, and there may be a stray rpm.
  if [ -x /bin/freebsd-version ]; then
    package_manager=pkg
    return
  fi
  for package_manager in apt-get dnf yum apk pkg; do
    if command -v $package_manager >/dev/null; then
      package_manager=${package_manager%-get}
      return
    fi
  done
  package_fail 'found none of apt, dnf, yum, apk and pkg'
}

# ACTION ARGUMENT...: calls the manager's function.
package_do() {
  package_function=${package_manager}_$1
  command -v "$package_function" >/dev/null ||
    package_fail "moonherd has no '$1' for $package_manager" || return
  shift
  "$package_function" "$@"
}

# NAME VERSION...: sets $requests to words such as "a-1.0 b". It turns globbing off, as
# they may hold a *.
package_requests() {
  requests=
  while [ $# -gt 0 ]; do
    requests="$requests $1${2:+-$2}"
    shift 2
  done
  set -f
}

# COMMAND...: shows its output only if it fails. A pipe would wait for the daemons that it starts.
package_quietly() (
  output=$(mktemp) || exit
  trap 'rm -f "$output"' EXIT
  "$@" >"$output" 2>&1 || package_fail "$(cat "$output")"
)

# NAME...
package_probe() {
  package_detect || return
  echo "$package_manager"
  package_do status "$@"
}

# NAME...: prints "NAME VERSION" for each, or the package that provides it.
package_show() {
  facts=$(package_do status "$@") || return
  printf '%s\n' "$facts" | awk '
    $2 == "version" { print $1, $3 }
    $2 == "provider" { print $1, "is provided by", $3 }' | sort
}

# NAME FILE: prints the file's SHA-256, and what package_record last noted of NAME.
package_probe_file() {
  if [ -n "$2" ]; then
    sum=$(herd_sha256 <"$2") || return
    echo "$1 file ${sum%% *}"
  fi
  [ ! -e "$package_records/$1" ] || sed "s/^/$1 recorded /" "$package_records/$1"
}

# NAME SHA256: notes which file gave the installed version, so that the file need not be sent again.
package_record() {
  facts=$(package_show "$1") || return
  (umask 022 && mkdir -p $package_records && echo "$2 ${facts##* }" >"$package_records/$1")
}

# NAME...
package_forget() {
  for name; do
    [ ! -e "$package_records/$name" ] || rm "$package_records/$name" || return
  done
}

# NAME SHA256: installs the file that is its input, from a private copy with the usual suffix.
package_install_input() (
  directory=$(mktemp -d) || exit
  trap 'rm -rf "$directory"' EXIT
  case $package_manager in
    apt) file=$directory/package.deb ;;
    dnf) file=$directory/package.rpm ;;
    *) file=$directory/package.$package_manager ;;
  esac
  cat >"$file" || exit
  sum=$(herd_sha256 <"$file") || exit
  [ "${sum%% *}" = "$2" ] || package_fail 'the file changed meanwhile, or only part of it arrived' || exit
  package_quietly package_do install_file "$1" "$file" </dev/null && package_record "$1" "$2"
)

# NAME FOUND: fails unless the package in a file is the declared one.
package_expect_name() {
  [ "$2" = "${1%%[:@]*}" ] || package_fail "the file holds the package $2, not $1"
}
