#!/bin/sh
# shellcheck disable=SC1091,SC2034,SC2154
. "$PT__installdir/moonherd/files/task.sh"
. "$PT__installdir/moonherd/files/package.sh"
PATH=$PATH:/usr/sbin:/sbin

check_name "$PT_name"
attempt package_manager
package_options=$(optional "$PT_manager_options")
wanted=$(optional "$PT_version")
before=$(package_version "$PT_name")

case $PT_action in
  install) attempt package_install "$PT_name" "$wanted" ;;
  uninstall)
    [ -z "$before" ] || attempt package_remove "$PT_name"
    succeed status uninstalled
    ;;
  upgrade)
    if [ -z "$before" ]; then
      fail "The package '$PT_name' is not installed"
    elif [ -n "$wanted" ]; then
      attempt package_install "$PT_name" "$wanted"
    else
      attempt package_upgrade "$PT_name"
    fi
    succeed old_version "$before" version "$(package_version "$PT_name")"
    ;;
esac

installed=$(package_version "$PT_name")
[ -n "$installed" ] || succeed status uninstalled version ''
latest=$(package_latest "$PT_name")
[ "${latest:-$installed}" = "$installed" ] || succeed status installed version "$installed" latest "$latest"
succeed status installed version "$installed"
