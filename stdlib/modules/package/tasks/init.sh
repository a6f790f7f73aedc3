#!/bin/sh
# shellcheck disable=SC1090,SC1091,SC2034,SC2154
. "$PT__installdir/moonherd/files/task.sh"
. "$PT__installdir/moonherd/files/package.sh"
for file in "$PT__installdir"/moonherd/files/package/*.sh; do
  . "$file"
done
PATH=$PATH:/usr/sbin:/sbin

# FACT: prints its last value in what `attempt` ran.
fact() {
  printf '%s\n' "$printed" | awk -v fact="$1" '$2 == fact { value = $3 } END { print value }'
}

# Sets $installed to the version, or to nothing.
inspect() {
  attempt package_do status "$PT_name"
  installed=$(fact version)
}

# VERSION: an empty one is any.
install() {
  attempt package_do install "$PT_name" "$1"
  inspect
  [ -z "$(fact broken)" ] || fail "The package '$PT_name' is $(fact broken)"
  [ -n "$installed$(fact provider)" ] || fail "The package '$PT_name' is not installed after all"
}

check_name "$PT_name"
attempt package_detect
package_detect
package_options=$(optional "$PT_manager_options")
wanted=$(optional "$PT_version")
inspect
before=$installed

case $PT_action in
  install) install "$wanted" ;;
  uninstall)
    [ -z "$before" ] || attempt package_do remove "$PT_name"
    inspect
    [ -z "$installed" ] || fail "The package '$PT_name' is still installed"
    succeed status uninstalled
    ;;
  upgrade)
    [ -n "$before" ] || fail "The package '$PT_name' is not installed"
    if [ -n "$wanted" ]; then
      install "$wanted"
    else
      attempt package_do newest fresh "$PT_name"
      install "$(fact newest)"
      # apk would keep that version as a hold.
      [ "$package_manager" != apk ] || attempt package_do unhold "$PT_name"
    fi
    succeed old_version "$before" version "$installed"
    ;;
esac

[ -n "$installed" ] || succeed status uninstalled version ''
# A host that cannot reach its repositories still has a status.
printed=$(package_do newest cached "$PT_name" 2>/dev/null)
latest=$(fact newest)
[ "${latest:-$installed}" = "$installed" ] || succeed status installed version "$installed" latest "$latest"
succeed status installed version "$installed"
