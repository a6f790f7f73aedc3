#!/bin/sh
# Plans compare this before and after a reboot, so it must not drift, as now minus uptime does.
if [ -r /proc/sys/kernel/random/boot_id ]; then
  started=$(who -b 2>/dev/null | sed 's/^ *//')
  echo "${started:-system boot} $(cat /proc/sys/kernel/random/boot_id)"
else
  sysctl -n kern.boottime 2>/dev/null || who -b
fi
