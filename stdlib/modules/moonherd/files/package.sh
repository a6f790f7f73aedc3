# shellcheck shell=sh
# shellcheck disable=SC2086
# Package managers, for std.package and the package task. The words of $package_options are passed
# to the manager when it changes something.

package_options=${package_options-}

package_manager() {
  # FreeBSD is asked by name: elsewhere pkg is some other program, and there may be a stray rpm.
  if [ -x /bin/freebsd-version ]; then
    echo pkg
    return
  fi
  for manager in apt-get dnf yum apk pkg; do
    if command -v $manager >/dev/null; then
      echo ${manager%-get}
      return
    fi
  done
  echo 'found none of apt, dnf, yum, apk and pkg' >&2
  return 1
}

# NAME: prints the installed version, or nothing.
package_version() {
  manager=$(package_manager) || return
  case $manager in
    apt)
      # shellcheck disable=SC2016
      dpkg-query -W -f '${db:Status-Status} ${Version}\n' -- "$1" 2>/dev/null |
        sed -n '/^installed /{s///p;q;}'
      ;;
    dnf | yum)
      if versions=$(rpm -q --qf '%{VERSION}-%{RELEASE} ' -- "$1"); then
        versions=${versions% }
        echo "${versions##* }"
      fi
      ;;
    apk)
      if version=$(apk info -e -v "$1"); then
        echo "${version#"$1"-}"
      fi
      ;;
    pkg) pkg query %v "$1" || : ;;
  esac
}

# NAME: prints the version that an upgrade would give, or nothing.
package_latest() {
  manager=$(package_manager) || return
  case $manager in
    apt)
      LC_ALL=C apt-cache -o APT::Cmd::Pattern-Only=true policy -- "$1" |
        sed -n '/Candidate: [^(]/{s/.*Candidate: //p;q;}'
      ;;
    dnf | yum) "$manager" -q repoquery --latest-limit 1 --qf '%{version}-%{release}\n' "$1" | sed q ;;
    apk)
      version=$(apk search -x "$1" | sed q)
      echo "${version#"$1"-}"
      ;;
    pkg) pkg rquery %v "$1" | sed q ;;
  esac
}

package_apt() {
  DEBIAN_FRONTEND=noninteractive apt-get -qy --no-remove -o APT::Cmd::Pattern-Only=true \
    -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 \
    -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold $package_options "$@"
}

# NAME VERSION [NAME VERSION]...: one transaction. An empty VERSION is any.
package_install() {
  manager=$(package_manager) || return
  case $manager in
    apt | apk) joint='=' ;;
    *) joint=- ;;
  esac
  left=$#
  while [ "$left" -gt 0 ]; do
    set -- "$@" "$1${2:+$joint$2}"
    shift 2
    left=$((left - 2))
  done
  case $manager in
    apt)
      # The lists are fetched only when they lack something, as on a new host, or are out of date.
      set -- --allow-downgrades install -- "$@"
      package_apt --download-only "$@" >/dev/null 2>&1 || package_apt update || :
      package_apt "$@"
      ;;
    dnf | yum) "$manager" -y $package_options install "$@" ;;
    apk) apk add $package_options --update-cache "$@" ;;
    pkg) pkg install -y $package_options "$@" ;;
  esac
}

# NAME...
package_upgrade() {
  manager=$(package_manager) || return
  case $manager in
    apt) package_apt update && package_apt --only-upgrade install -- "$@" ;;
    dnf | yum) "$manager" -y $package_options upgrade "$@" ;;
    apk) apk add $package_options --update-cache --upgrade "$@" ;;
    pkg) pkg upgrade -y $package_options "$@" ;;
  esac
}

# NAME...: fails, where the front ends would also remove all that depends on them.
package_remove() {
  manager=$(package_manager) || return
  case $manager in
    apt)
      dpkg --simulate --remove -- "$@" >/dev/null &&
        DEBIAN_FRONTEND=noninteractive dpkg --remove -- "$@"
      ;;
    dnf | yum) rpm -e $package_options -- "$@" ;;
    apk) apk del $package_options "$@" ;;
    pkg)
      for needing in $(pkg query %rn "$@"); do
        case " $* " in
          *" $needing "*) ;;
          *) echo "$needing depends on it" >&2 && return 1 ;;
        esac
      done
      pkg delete -y $package_options "$@"
      ;;
  esac
}

# there|gone NAME: a manager reports success for a name that another package provides, or that it kept.
package_expect() {
  version=$(package_version "$2")
  case $1:${version:+there} in
    there:) echo "$2 is not installed after all: if another package provides it, name that one" ;;
    gone:there) echo "$2 is still installed, as another package needs it" ;;
    *) return 0 ;;
  esac
  return 1
}
