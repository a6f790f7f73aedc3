# shellcheck shell=sh disable=SC2086,SC2154,SC3067
# Enters the job's directory $_path, or exits with the code that posix.lua calls MISSING.

# Someone else may have made a directory of that name, after ours was removed.
[ ! -h "$_path" ] && [ -O "$_path" ] && cd -- "$_path" || exit 44
read -r _pid <pid

# The keeper has the directory's random name among its arguments. So a process id that was used
# again, before or after a reboot, is never taken for it.
_alive() {
  case $(tr '\0' ' ' </proc/$_pid/cmdline || ps -ww -o args= -p "$_pid") in
    *"${_path##*/}"*) return 0
  esac
  return 1
} 2>/dev/null
