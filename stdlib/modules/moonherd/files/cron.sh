# shellcheck shell=sh
# For std.cron. It needs paths.sh. An empty USER is the present one.

# USER ARGUMENT: only root may say -u.
crontab_as() {
  if [ -z "$1" ] || [ "$1" = "$(id -un)" ]; then crontab "$2"; else crontab -u "$1" "$2"; fi
}

# USER: a crontab that cannot be read must not pass for an empty one, which would be overwritten.
crontab_of() {
  { why=$(LC_ALL=C crontab_as "$1" -l 2>&1 >&3); } 3>&1 && return
  case $why in *'no crontab for'* | *"can't open"*'No such file'*) ;; *) refuse "$why" ;; esac
}

# USER TEXT
expect_crontab() {
  now=$(crontab_of "$1")
  [ "$now" = "$2" ] || refuse 'the crontab was changed by something else meanwhile'
}
