# shellcheck shell=sh disable=SC2154
# For std.unit. It needs paths.sh, systemd.sh and service.sh.

# UNIT: prints a pattern for it, or for the instances of a template.
unit_pattern() {
  # A backslash in a name would be an escape in the pattern.
  printf '%s\n' "$1" | sed 's/\\/?/g; s/@\(\.[a-z]*\)$/@*\1/'
}

# UNIT: prints it, or for a template its instances, if they run and would keep their old settings.
# Timers and the other kinds of unit take up new ones when systemd reads them.
unit_running() {
  case $1 in
    *.service | *.socket) ;;
    *) return 0 ;;
  esac
  pattern=$(unit_pattern "$1")
  listed=$(systemctl list-units --state=active --plain --no-legend --full -- "$pattern") || return
  printf '%s\n' "$listed" | while read -r name _; do
    [ -z "$name" ] || printf '%s\n' "$name"
  done
}

# UNIT: whether it has a file besides the one in /etc, such as a package's.
unit_has_other_file() {
  unit_path=$(systemctl show -p UnitPath) || exit
  for directory in ${unit_path#*=}; do
    [ "$directory" = /etc/systemd/system ] || [ ! -f "$directory/$1" ] || return 0
  done
  return 1
}

# UNIT
unit_describe() {
  [ "$(service_manager)" = systemd ] || refuse "this host does not run systemd"
  systemd_show "$1" || return
  running=$(unit_running "$unit") || return
  printf '%s\n' "load=$load" "outdated=$outdated" "running=${running:+yes}"
}

# UNIT...: has systemd read its files again, and fails if it rejects one of these.
unit_load() {
  systemd_run daemon-reload || return
  for name do
    systemd_show "$name" || return
    case $load in
      loaded | masked | not-found) ;;
      *)
        printf '%s\n' "systemd rejects $name ($load)" >&2
        journalctl --sync 2>/dev/null || :
        journalctl --quiet --no-pager --boot --lines 4 "UNIT=$instance" >&2
        return 1
        ;;
    esac
  done
}

# PATH...: keeps copies for unit_put_back.
unit_save() {
  saved=$(mktemp -d)
  trap 'rm -rf "$saved"' EXIT
  for path do
    mkdir -p "$saved${path%/*}"
    [ ! -e "$path" ] || cp -p "$path" "$saved$path"
  done
}

# PATH...: fails the resource. A unit that systemd rejects could not be started again.
unit_put_back() {
  for path do
    if [ -e "$saved$path" ]; then
      (stage_in "${path%/*}" && cp -p "$saved$path" . && mv -f "./${path##*/}" ..)
    else
      rm -f "$path"
    fi
  done
  systemd_run daemon-reload
  refuse "The files are as they were before"
}

# UNIT...: makes the links of those that are enabled agree with their [Install] sections.
unit_reenable() {
  for name do
    # For a template, this would disable all its instances.
    case $name in *@."${name##*.}") continue ;; esac
    service_inspect "$name"
    [ "$boot" != enabled ] || { systemd_do disable && systemd_do enable; } || return
  done
}

# SOCKET: it cannot be started while its service runs.
unit_restart_socket() {
  triggers=$(systemctl show -p Triggers -- "$1") || return
  served=$(unit_running "${triggers#*=}") || return
  [ -z "$served" ] || service_do stop "$served" || return
  service_do restart "$1" || return
  [ -z "$served" ] || service_do start "$served"
}

# UNIT...: restarts what runs with old settings, once each. It goes on after a failure, since the
# next run would find the files right and restart nothing.
unit_restart() {
  running=$(for name do systemd_show "$name" && unit_running "$unit" || exit; done)
  status=0
  for each in $(printf '%s\n' "$running" | awk '!seen[$0]++'); do
    case $each in
      *.socket) unit_restart_socket "$each" ;;
      *) service_do restart "$each" ;;
    esac || status=1
  done
  return "$status"
}

# UNIT: removes its file. Unless another takes its place, nothing of it runs or is enabled afterwards.
unit_remove() {
  if unit_has_other_file "$1"; then
    service_inspect "$1"
    rm -f "/etc/systemd/system/$1"
    systemd_run daemon-reload
    # The links that enable it lead to the file that is gone.
    [ "$boot" != enabled ] || systemd_run reenable -- "$1"
    return
  fi
  pattern=$(unit_pattern "$1")
  listed=$(systemctl list-units --plain --no-legend --full -- "$pattern")
  [ -z "$listed" ] || systemd_run stop -- "$pattern"
  systemd_run disable -- "$1"
  rm -f "/etc/systemd/system/$1"
  systemd_run daemon-reload
  systemd_run reset-failed -- "$pattern" 2>/dev/null || :
}
