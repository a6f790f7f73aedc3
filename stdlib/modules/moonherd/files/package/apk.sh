# shellcheck shell=sh disable=SC2086,SC2154
# apk. package.sh describes the functions. /etc/apk/world lists what was asked for, and a version
# there is a hold.

apk_status() {
  awk -v names="$*" '
    BEGIN { for (i = split(names, list, " "); i > 0; i--) { name = list[i]; sub(/@.*/, "", name); wanted[name] = list[i] } }
    FILENAME ~ /world$/ { for (i = 1; i <= NF; i++) { name = $i; sub(/[@<>=~].*/, "", name); world[name] = $i }; next }
    { value = substr($0, 3) }
    /^P:/ { package = value }
    /^V:/ { version[package] = value }
    /^f:.*[fs]/ { broken[package] = 1 }
    /^p:/ { for (i = split(value, list, " "); i > 0; i--) { sub(/=.*/, "", list[i]); provider[list[i]] = package } }
    END {
      for (name in wanted) {
        if (name in version) print wanted[name], "version", version[name]
        else if (name in provider) print wanted[name], "provider", provider[name]
        else continue
        if (name in broken) print wanted[name], "broken", "half-installed"
        if (!(name in world)) print wanted[name], "automatic"
        else if (world[name] ~ /=/ && world[name] !~ /[<>~]/) print wanted[name], "held"
      }
    }' /etc/apk/world /lib/apk/db/installed
}

apk_run() { apk --wait "$package_lock_seconds" $package_options "$@"; }

# Unless forced, apk 2.14 keeps an index for four hours. The repositories that answer may suffice.
apk_update() { apk_run --force-refresh update || :; }

# ARGUMENT...: sets $plan to lines of "ACTION NAME VERSION", for what apk would do.
apk_plan() {
  said=$(apk_run --simulate "$@" 2>&1) || package_fail "$said" || return
  plan=$(printf '%s\n' "$said" | sed -n 's/^([ 0-9]*\/[0-9]*) \([A-Za-z]*\) \([^ @]*\).*[( ]\([^ )]*\))$/\1 \2 \3/p')
}

apk_newest() {
  refresh=
  [ "$1" = cached ] || refresh=--no-cache
  shift
  apk_plan $refresh add --upgrade "$@" || return
  facts=$(apk_status "$@") || return
  printf '%s\n' "$facts" "$plan" | awk -v names="$*" '
    $2 == "version" { sub(/@.*/, "", $1); newest[$1] = $3 }
    $1 == "Installing" || $1 == "Upgrading" { newest[$2] = $3 }
    END {
      for (i = split(names, list, " "); i > 0; i--) {
        name = list[i]
        sub(/@.*/, "", name)
        if (name in newest) print list[i], "newest", newest[name]
      }
    }'
}

# NAME...: sets $others to what else $plan removes. Left out are those that only come and go with
# other packages, by install_if, as nginx-openrc does.
apk_others_removed() {
  others=$(printf '%s\n' "$plan" | awk -v names=" $* " '
    FILENAME !~ /installed$/ { if ($1 == "Purging" && !index(names, " " $2 " ")) removed[$2] = 1; next }
    /^P:/ { package = substr($0, 3) }
    /^i:/ { delete removed[package] }
    END { for (name in removed) print name }' - /lib/apk/db/installed)
}

# ARGUMENT...: of `apk add`. apk removes whatever nothing needs any more, so that is asked for too.
apk_add() {
  apk_plan add "$@" && apk_others_removed && apk_run add "$@" $others
}

# NAME PATTERN: prints the newest version that matches, as apk has no such patterns.
apk_matching() {
  best=
  for package in $(apk search --exact --all "${1%@*}"); do
    version=${package#"${1%@*}"-}
    # shellcheck disable=SC2254
    case $version in
      $2) [ -n "$best" ] && [ "$(apk version --test "$version" "$best")" != '>' ] || best=$version ;;
    esac
  done
  [ -n "$best" ] || package_fail "no version of $1 matches $2" || return
  echo "$best"
}

apk_install() {
  apk_update
  names=
  left=$#
  while [ "$left" -gt 0 ]; do
    case $2 in
      *\**) version=$(apk_matching "$1" "$2") || return ;;
      *) version=$2 ;;
    esac
    names="$names $1"
    set -- "$@" "$1${version:+=$version}"
    shift 2
    left=$((left - 2))
  done
  broken=$(apk_status $names | awk '$2 == "broken" { print $1 }')
  [ -z "$broken" ] || apk_run fix $broken || return
  apk_add "$@"
}

apk_install_file() {
  apk_update
  apk_plan add "$2" || return
  found=$(tar -xzOf "$2" .PKGINFO 2>/dev/null | sed -n 's/^pkgname = //p')
  # A package in apk 3's format is no tar file. In the plan, it follows its dependencies.
  found=${found:-$(printf '%s\n' "$plan" | awk 'END { print $2 }')}
  package_expect_name "$1" "${found:-$1}" && apk_add "$2"
}

apk_remove() {
  for name; do
    set -- "$@" "${name%@*}"
    shift
  done
  apk_plan del "$@" || return
  for name; do
    case $plan in
      *"Purging $name "*) ;;
      *) package_fail "$said" || return ;;
    esac
  done
  apk_others_removed "$@" || return
  [ -z "$others" ] || apk_run add $others || return
  apk_run del "$@"
}

apk_mark() { apk_add "$@"; }

apk_hold() {
  constraints=$(apk_status "$@" | awk '$2 == "version" { print $1 "=" $3 }')
  apk_add $constraints
}

apk_unhold() { apk_add "$@"; }

# NAME FILE: apk 2 only warns of an index that it cannot fetch or trust.
apk_check_repository() {
  said=$(apk --repositories-file "$2" --no-cache update 2>&1) || package_fail "$said" || return
  case $said in
    *WARNING:* | *ERROR:*) package_fail "$said" ;;
  esac
}
