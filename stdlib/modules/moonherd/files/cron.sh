# shellcheck shell=sh
# For std.cron. It needs accounts.sh and paths.sh. An empty USER is the present one.

# USER ARGUMENT: only root may say -u.
crontab_as() {
  if [ -z "$1" ] || [ "$1" = "$(id -un)" ]; then crontab "$2"; else crontab -u "$1" "$2"; fi
}

# USER: a crontab that cannot be read must not pass for an empty one, which would be overwritten.
crontab_of() {
  { why=$(LC_ALL=C crontab_as "$1" -l 2>&1 >&3); } 3>&1 && return
  case $why in *'no crontab for'* | *"can't open"*'No such file'*) ;; *) refuse "$why" ;; esac
}

# USER OLD NEW: crontab has no lock of its own. The one here is on the user's home, which both that
# user and root can name.
replace_crontab() {
  home=$(account passwd "${1:-$(id -un)}" | cut -d: -f6)
  [ -d "$home/." ] || home=
  lock "${home:-/}"
  now=$(crontab_of "$1")
  [ "$now" = "$2" ] || changed_meanwhile 'the crontab'
  if [ -z "$3" ]; then crontab_as "$1" -r; else put "$3" | crontab_as "$1" -; fi
}
