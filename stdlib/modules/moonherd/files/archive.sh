# shellcheck shell=sh disable=SC2154 # Variables are shared with its parts and with paths.sh.
# std.archive. It needs paths.sh.
#
# A directory named $record says what was unpacked. So drift is seen, and a new version or a
# removal takes neither others' files nor a directory that was there before. It holds:
#
#   origin       the archive's digest, and how it was unpacked
#   files        the names of all but directories, each ended by a NUL
#   directories  the same for the directories that were made
#   sums         what print_sums gave for the files
#   found        exists if the top directory was there before
# include archive/lists
# include archive/directories
# include archive/unpack
# include archive/install

# NAME...
sum_files() { herd_sha256 "$@" 2>/dev/null || :; }

# NAME...
sum_links() {
  for link do
    printf '%s  %s\n' "$(readlink "$link" | od -An -v -tx1 | tr -d ' \n')" "$link"
  done
}

# Prints a line for each file or link in the list that exists. It ends with two spaces and the name.
print_sums() {
  summed=$(cat)
  print_list "$summed" | matching -type f | in_batches sum_files
  print_list "$summed" | matching -type l | in_batches sum_links
}

# A record with `digest` in place of `sums` has one digest of all its files. That depends on how
# xargs splits the names, so not even the length of the quoted script may change.
digest_listed() {
  # shellcheck disable=SC2016
  xargs -0 sh -c '
    for name do
      shift
      if [ -h "$name" ]; then readlink "$name"; else set -- "$@" "$name"; fi
    done
    sha256sum /dev/null "$@"' sh <"$record/files" 2>/dev/null | sha256sum
}

# FILE: prints that part of the record, which must be this user's. $top is the directory.
read_record() (
  herd_enter "$top/$record"
  [ -O . ] || refuse "another user unpacked it"
  cat "./$1"
)

# Sets $old_files and $old_directories, which are empty if there is no record.
read_old_lists() {
  old_files=
  old_directories=
  [ -d "$top/$record" ] || return 0
  read_record origin >/dev/null || exit
  old_files=$(read_record files | to_list)
  old_directories=$(read_record directories | to_list)
}

# DIRECTORY RECORD [TEST...]: a file that passes these tests of find's has the wrong owner.
describe_unpacked() {
  top=$1
  record=$2
  shift 2
  [ -d "$top" ] && [ ! -h "$top" ] || return 0
  herd_enter "$top"
  [ -d "$record" ] || return 0
  origin=$(read_record origin) || exit
  printf 'unpacked %s\n' "$origin"
  [ ! -e "$record/found" ] || echo found
  if [ ! -e "$record/sums" ]; then
    [ "$(digest_listed)" = "$(cat "$record/digest")" ] || echo 'changed .'
    return
  fi
  files=$(to_list <"$record/files")
  print_list "$files" | print_sums | compare_sums "$record/sums" || exit
  [ $# = 0 ] || print_list "$files" | matching "$@" | sed 's/^/disowned /'
}

# RECORDED_SUMS: prints "changed NAME" or "missing NAME" for each that is not among the lines read.
compare_sums() {
  # shellcheck disable=SC2016
  LC_ALL=C awk -v recorded="$1" '
    function name_in(line) { return substr(line, index(line, " ./") + 1) }
    { now[name_in($0)] = $0 }
    END {
      while ((getline line <recorded) > 0) {
        name = name_in(line)
        if (!(name in now)) print "missing " name
        else if (now[name] != line) print "changed " name
      }
    }'
}

# DIRECTORY RECORD
remove_unpacked() {
  top=$1
  record=$2
  herd_enter "$top"
  lock .
  read_old_lists
  old_attributes=$(print_list "$old_directories" | print_attributes)
  print_list "$old_directories" | open_directories
  print_list "$old_files" | existing | by_directory rm -f
  print_list "$old_directories" | remove_empty_directories
  restore_attributes "$old_attributes"
  rm -rf "./$record"
}
