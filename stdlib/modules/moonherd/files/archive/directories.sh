# shellcheck shell=sh
# The modes and owners of an archive's own directories, and their removal. It is a part of archive.sh.

# NAME...: GNU's stat, or else BSD's.
stat_directories() {
  stat -c '%a %u:%g %n//' "$@" 2>/dev/null || stat -f '%Mp%Lp %u:%g %N//' "$@"
}

# Prints "MODE UID:GID NAME" for each directory in the list.
print_attributes() {
  matching -type d | in_batches stat_directories |
    LC_ALL=C awk '{ printf "%s", sub("//$", "") ? $0 "\n" : $0 "\001" }'
}

# ATTRIBUTES: gives them to each of those directories that exists and has others.
restore_attributes() {
  present_attributes=$(print_list "$1" | cut -d ' ' -f 3- | print_attributes)
  print_list "$1" | except "$present_attributes" | in_batches set_attributes
}

# LINE_OF_ATTRIBUTES...
set_attributes() {
  for line do
    name=${line#* * }
    ids=${line#* }
    if [ ! -d "$name" ] || [ -h "$name" ]; then continue; fi
    (
      herd_enter "$name"
      chown "${ids%% *}" . 2>/dev/null || ! herd_is_root
      chmod "00${line%% *}" .
    )
  done
}

# Without root, a read-only directory can be neither changed nor moved.
open_directories() {
  if herd_is_root; then cat >/dev/null; else matching -type d ! -perm -200 | in_batches 'chmod u+w'; fi
}

remove_empty_directories() {
  matching -type d | LC_ALL=C sort -r | by_directory remove_if_empty
}

# NAME...
remove_if_empty() { rmdir "$@" 2>/dev/null || :; }

# LIST: chooses the lines of attributes whose names it has.
choose_attributes() {
  # shellcheck disable=SC2016
  choose 'substr($0, index($0, " ./") + 1) in listed' "$1"
}
