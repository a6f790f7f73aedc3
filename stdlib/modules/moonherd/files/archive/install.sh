# shellcheck shell=sh disable=SC2154 # Variables are shared with archive.sh and paths.sh.
# Moving an unpacked tree from the stage to $top, wholly or not at all. It is a part of archive.sh.
# What it replaces or removes waits in the stage, under ./old, until all is in place.

# DIRECTORY RECORD: makes the directory if need be, and enters a stage in it.
stage_archive() {
  record=$2
  is_half_installed=
  umask 022
  make_tentative_directories "$1"
  top=$PWD
  stage_in .
  trap end_archive EXIT
  # Whoever owns $top can rename the stage. On Linux there is a name for it that stays true.
  exec 9<.
  held_stage=/proc/self/fd/9
  [ -d "$held_stage" ] || held_stage=$staged
}

end_archive() {
  set +e
  trap '' HUP INT PIPE TERM
  # As a condition, it would run without `set -e`.
  if [ -n "$is_half_installed" ]; then put_back; fi
  # shellcheck disable=SC2181
  if [ $? != 0 ]; then
    printf 'Not all could be put back. The old files are in %s\n' "$staged/old"
    staged=
  fi
  cd /
  [ -z "$staged" ] || herd_is_root || find "$staged" -type d ! -perm -700 -exec chmod u+rwx {} \;
  rm -rf ${claim:+"$claim"} ${staged:+"$staged"}
  drop_tentative_directories
}

# NAME...: a link to a directory counts as one, if it may be followed.
print_directories() {
  for name do
    [ -d "$name" ] || continue
    herd_resolve "$name" || exit
    printf '%s\0' "$name"
  done
}

# NAME...
print_trees() { find "$@" -print0; }

# LIST MESSAGE: fails with the first name, unless there is none.
refuse_any() {
  [ -z "$1" ] || refuse "$(print_list "$1" | sed -n '1s/^..//p') $2"
}

# OWNER: sets $new_files, $new_directories and $new_attributes, from ./tree.
survey_tree() {
  cd tree || exit
  [ -z "$1" ] || chown -hR -- "$1" .
  new_files=$(find . ! -type d -print0 | to_list)
  new_directories=$(find . -type d ! -path . -print0 | to_list)
  [ -n "$new_files$new_directories" ] || refuse "the archive is empty"
  new_attributes=$(print_list "$new_directories" | print_attributes)
  print_list "$new_directories" | open_directories
  cd ..
}

# LEFT: decides, in $top, what is to be done with all but the names in that list.
#   $shared    the archive's directories that are there already
#   $incoming  what is to be moved into those
#   $outgoing  the last version's files that nothing replaces
#   $made      the directories that will be the archive's own
plan_install() {
  read_old_lists
  old_files=$(print_list "$old_files" | outside "$1")
  old_directories=$(print_list "$old_directories" | outside "$1")
  left_in_place=$(print_list "$1" | existing)
  print_list "$new_directories" | outside "$old_files" | outside "$left_in_place" |
    in_batches print_directories >"$held_stage/shared"
  shared=$(to_list <"$held_stage/shared")
  incoming=$(
    print_list "$new_directories" "$new_files" | except "$shared" |
      directly_in "$(print_list . "$shared")" | outside "$left_in_place"
  )
  outgoing=$(print_list "$old_files" | except "$new_files" | existing)
  found=$(print_list "$shared" | except "$old_directories")
  made=$(print_list "$new_directories" | outside "$1" | except "$found")
  new_files=$(print_list "$new_files" | outside "$1")
}

# Refuses what would cost somebody else's data.
check_install() {
  in_the_way=$(
    {
      print_list "$incoming" | among "$new_directories" | existing
      print_list "$incoming" "$outgoing" | matching -type d | in_batches print_trees | to_list
    } | except "$(print_list "$old_files" "$old_directories")"
  )
  refuse_any "$in_the_way" "is in the way, and is not the archive's to remove"
  for other in .moonherd-archive .moonherd-archive.*; do
    if [ "$other" = "$record" ] || [ ! -r "$other/files" ]; then continue; fi
    refuse_any "$(to_list <"$other/files" | among "$new_files")" \
      "is also in the archive that $other lists: name it in 'leave'"
  done
}

# ORIGIN IS_FOUND
write_record() (
  cd "$held_stage" || exit
  mkdir -m 700 record
  printf '%s\n' "$1" >record/origin
  [ -z "$2" ] || : >record/found
  print_list "$new_files" | from_list >record/files
  print_list "$made" | LC_ALL=C sort -r | from_list >record/directories
  (cd tree && print_list "$new_files" | print_sums) >record/sums
)

# NAME...
move_out() {
  mkdir -p "$held_stage/old/$directory"
  mv -f "$@" "$held_stage/old/$directory"
}

# NAME...: a second link keeps the old file, so that its name is never missing.
keep_old() {
  mkdir -p "$held_stage/old/$directory"
  cp -al "$@" "$held_stage/old/$directory" 2>/dev/null && return
  (cd "$held_stage/old/$directory" && rm -f "$@")
  cp -a "$@" "$held_stage/old/$directory"
}

# NAME...
move_in() (
  destination=$PWD
  if [ "$held_stage" != "$staged" ]; then
    exec 8<.
    destination=/proc/self/fd/8
  fi
  cd "$held_stage/$source/$directory" && mv -f "$@" "$destination/"
)

put_back() (
  set -e
  herd_enter "$top"
  unmoved=$(cd "$held_stage/tree" && print_list "$incoming" | existing)
  print_list "$incoming" | except "$unmoved" | except "$replaced" | by_directory rm -rf
  print_list "$old_attributes" | cut -d ' ' -f 3- | LC_ALL=C sort | by_directory mkdir -p
  source=old
  untouched=$(print_list "$replaced" | among "$unmoved")
  (cd "$held_stage/old" && find . ! -type d -print0) | to_list | except "$untouched" |
    by_directory move_in
  [ ! -d "$held_stage/old_record" ] || mv "$held_stage/old_record" "./$record"
  restore_attributes "$old_attributes"
)

# ORIGIN IS_FOUND OWNER [LEFT...]: from the stage. It ends in $top.
install_tree() {
  origin=$1
  is_found=$2
  survey_tree "$3"
  shift 3
  lock "$live"
  trap end_archive EXIT
  herd_enter "$top"
  plan_install "$(print_list "$@")"
  check_install
  write_record "$origin" "$is_found"
  mkdir "$held_stage/old"
  old_attributes=$(print_list "$old_directories" | print_attributes)
  replaced=$(print_list "$incoming" | except "$outgoing" | matching ! -type d)
  print_list "$replaced" | by_directory keep_old

  is_half_installed=yes
  print_list "$old_directories" | open_directories
  print_list "$outgoing" | by_directory move_out
  print_list "$old_directories" | except "$new_directories" | remove_empty_directories
  source=tree
  print_list "$incoming" | by_directory move_in
  [ ! -d "$record" ] || mv "./$record" "$held_stage/old_record"
  mv "$held_stage/record" "./$record"
  is_half_installed=
  keep_tentative_directories

  made_attributes=$(print_list "$new_attributes" | choose_attributes "$made")
  restore_attributes "$made_attributes"
}
