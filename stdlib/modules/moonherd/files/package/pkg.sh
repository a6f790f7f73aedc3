# shellcheck shell=sh disable=SC2086,SC2154
# FreeBSD's pkg. package.sh describes the functions.

pkg_status() {
  database=$(pkg query -a '%n %v %a %k') || return
  printf '%s\n' "$database" | awk -v names=" $* " '
    !index(names, " " $1 " ") { next }
    { print $1, "version", $2 }
    $3 == 1 { print $1, "automatic" }
    $4 == 1 { print $1, "held" }'
}

pkg_newest() {
  [ "$1" = cached ] || pkg update -q || return
  shift
  pkg rquery -U '%n newest %v' "$@"
}

pkg_install() (
  package_requests "$@"
  pkg install -y $package_options $requests
)

pkg_remove() {
  for needing in $(pkg query %rn "$@"); do
    case " $* " in
      *" $needing "*) ;;
      *) package_fail "$needing depends on it" || return ;;
    esac
  done
  pkg delete -y $package_options "$@"
}

pkg_mark() { for name; do pkg set -y -A 0 "$name" || return; done; }

pkg_hold() { for name; do pkg lock -y "$name" || return; done; }

pkg_unhold() { for name; do pkg unlock -y "$name" || return; done; }
