# shellcheck shell=sh disable=SC2154 # paths.sh and the engine's herd_hold set the variables.
# Putting staged files in the place of live ones. It is a part of paths.sh.
#
# A rename is atomic, so it is used wherever it changes nothing but the content. Elsewhere $in_place
# is set, and the live file is overwritten. It then keeps its inode, and all that goes with that.

in_place=

# The name, in the stage, of the copy of a file that is being overwritten.
saved=.moonherd-saved

# DIRECTORY: as stage_in, for files that exist. If it is not writable, the stage is elsewhere.
stage_edit_in() {
  herd_enter "$1"
  if [ ! -w . ]; then
    live=$PWD
    in_place=yes
    if [ -w /var/tmp ]; then cd -P /var/tmp; else cd -P /tmp; fi || exit
  fi
  enter_stage
}

# NAME...: copies the old files here, so that the new ones keep their access lists and labels.
inherit() {
  for name do
    shift
    set -- "$@" "$live/$name"
  done
  # cp gives up on a file that is being replaced.
  if ! cp -a "$@" . 2>/dev/null; then
    lock "$live"
    cp -af "$@" . || exit
  fi
  access_lists=$(getfacl -ps "$@" 2>/dev/null) || :
  for old do
    name=${old##*/}
    [ ! -h "./$name" ] || refuse "$name has become a link"
    # BusyBox's cp leaves them behind.
    [ -z "$access_lists" ] || getfacl -p "$old" | setfacl --set-file=- "./$name"
    [ -w "./$name" ] || chmod u+w "./$name"
  done
}

# UID: for a file with several names, which a rename would part. But a user may have linked someone
# else's file into their own directory, and root does not write through that.
keep_hard_links() {
  if [ -O "$live" ] || ! herd_is_root || [ -n "$(find "$live" -prune -user "$1")" ]; then
    in_place=yes
  fi
}

# NAME: for the property `backup`.
keep_copy() {
  backup=$1.$(date -u +%Y%m%dT%H%M%SZ).${stage##*.}~
  cp -a "$live/$1" "./$backup" || exit
  # The copy may have another group, or be where more users can reach it.
  [ -z "$in_place" ] || [ -h "./$backup" ] || chmod 600 "./$backup"
  mv "./$backup" ..
  printf 'Kept the old file as %s\n' "${staged%/*}/$backup"
}

# OWNER GROUP MODE NAME...: the staged files have these attributes already, unless $in_place is set.
replace() {
  new_owner=$1
  new_group=$2
  new_mode=$3
  shift 3
  if [ -z "$in_place" ]; then
    said=$(LC_ALL=C mv -f -- "$@" .. 2>&1) && return
    # A mount point cannot be renamed over. mv has gone on to the other files.
    case $said in
      *' busy'*) ;;
      *) refuse "$said" ;;
    esac
  fi
  directory=$live
  [ "$live" != .. ] || directory=${staged%/*}
  for name do
    [ -e "./$name" ] || continue
    [ -f "$live/$name" ] || refuse "cannot create $name with the owner and group that it should have"
    herd_hold "$directory/$name" overwrite_held "$name"
  done
}

# NAME: the saved copy outlasts the script only if the file may be damaged.
overwrite_held() {
  if [ ! -O "$herd_held" ] && ! herd_is_root; then
    [ -w "$herd_held" ] || refuse "no permission to write $1"
    if [ -u "$herd_held" ] || [ -g "$herd_held" ]; then
      refuse "writing $1 would clear its setuid or setgid bit, which only its owner can set again"
    fi
  fi
  set_held_attributes "$new_owner" "$new_group" "$new_mode"
  cat "$herd_held" >"./$saved" || exit
  trap '' HUP INT PIPE TERM
  [ -w "$herd_held" ] || chmod u+w "$herd_held" || exit
  if pour_into_held "./$1"; then
    problem=
  elif cmp -s "./$saved" "$herd_held" || pour_into_held "./$saved"; then
    problem="could not write $1, which is as it was"
  else
    problem="could not write $1, nor put it back: its old content is in $staged/$saved"
    staged=
  fi
  tidy_at_exit
  set_held_attributes '' '' "$new_mode"
  [ -z "$problem" ] || refuse "$problem"
}

# FILE: the held file is emptied first only if it must shrink, so that a reader seldom finds it so.
pour_into_held() {
  if [ "$(wc -c <"$1")" -ge "$(wc -c <"$herd_held")" ]; then
    cat "$1" 1<>"$herd_held"
  else
    cat "$1" >"$herd_held"
  fi
}
