# shellcheck shell=sh
# Init systems, for std.service and the service task.

service_manager() {
  if [ -d /run/systemd/system ]; then
    echo systemd
  elif [ -d /run/openrc ]; then
    echo openrc
  else
    echo sysv
  fi
}

# NAME
service_exists() {
  case $(service_manager) in
    systemd) [ "$(systemctl show -p LoadState -- "$1")" != LoadState=not-found ] ;;
    *) [ -x "/etc/init.d/$1" ] ;;
  esac
}

# NAME
service_running() {
  case $(service_manager) in
    systemd) systemctl is-active --quiet -- "$1" ;;
    openrc) rc-service "$1" status ;;
    sysv) "/etc/init.d/$1" status ;;
  esac >/dev/null 2>&1
}

# NAME: prints enabled, disabled, or static for a unit that is not started at boot by itself.
service_boot() {
  case $(service_manager) in
    systemd)
      case $(systemctl is-enabled -- "$1" 2>/dev/null) in
        enabled | alias) echo enabled ;;
        static | indirect | generated | transient) echo static ;;
        *) echo disabled ;;
      esac
      return
      ;;
    openrc) set -- /etc/runlevels/*/"$1" ;;
    sysv) set -- /etc/rc[2-5].d/S[0-9][0-9]"$1" ;;
  esac
  if [ -e "$1" ]; then echo enabled; else echo disabled; fi
}

# NAME
service_enabled() {
  [ "$(service_boot "$1")" = enabled ]
}

# start|stop|restart|reload|enable|disable NAME
service_do() {
  case $(service_manager):$1 in
    systemd:*)
      if [ "$(systemctl show -p NeedDaemonReload -- "$2")" = NeedDaemonReload=yes ]; then
        systemctl daemon-reload || return
      fi
      systemctl --no-ask-password "$1" -- "$2"
      ;;
    openrc:enable) rc-update add "$2" default ;;
    openrc:disable)
      # With --all, rc-update fails over each runlevel that the service is not in.
      for link in /etc/runlevels/*/"$2"; do
        link=${link%/*}
        [ ! -d "$link" ] || rc-update del "$2" "${link##*/}" || return
      done
      ;;
    openrc:*) rc-service "$2" "$1" ;;
    sysv:enable | sysv:disable)
      if command -v update-rc.d >/dev/null; then
        update-rc.d "$2" defaults && update-rc.d "$2" "$1"
      elif [ "$1" = enable ]; then
        chkconfig "$2" on
      else
        chkconfig "$2" off
      fi
      ;;
    sysv:*) (cd / && env -i PATH="$PATH" "/etc/init.d/$2" "$1") ;;
  esac
}

# NAME: prints whether it runs and whether it starts at boot, or nothing if there is no such service.
service_describe() {
  service_exists "$1" || exit 0
  if service_running "$1"; then echo running; else echo stopped; fi
  service_boot "$1"
}
