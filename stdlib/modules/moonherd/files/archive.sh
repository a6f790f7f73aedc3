# shellcheck shell=sh
# shellcheck disable=SC2016 # The quoted scripts are for the shells that xargs starts.
# Unpacking, for std.archive. It needs paths.sh.
# The record in the directory lists what was unpacked, with one digest of it all. So drift is seen,
# and a new version or a removal takes neither others' files nor a directory that was there before.

record=.moonherd-archive

# RECORD: prints one digest of the files that it lists.
digest_listed() {
  xargs -0 sh -c '
    for name do
      shift
      if [ -h "$name" ]; then readlink "$name"; else set -- "$@" "$name"; fi
    done
    sha256sum /dev/null "$@"' sh <"$1/files" 2>/dev/null | sha256sum
}

# DIRECTORY
describe_unpacked() {
  [ -d "$1/$record" ] || return 0
  { cd "$1" && [ -O "$record" ] && [ ! -h "$record" ]; } || refuse "another user unpacked it"
  printf 'unpacked %s\n' "$(cat "$record/origin")"
  [ "$(digest_listed "$record")" = "$(cat "$record/digest")" ] || echo drifted
  [ ! -e "$record/found" ] || echo found
}

# ARCHIVE: into ./tree, by its first two bytes.
unpack() {
  mkdir tree
  magic=$(od -An -tx1 -N2 "$1")
  # shellcheck disable=SC2086 # Splitting drops od's spaces.
  case $(printf %s $magic) in
    504b) unzip -q "$1" -d tree ;;
    1f8b) tar -xzof "$1" -C tree ;;
    425a) tar -xjof "$1" -C tree ;;
    fd37) tar -xJof "$1" -C tree ;;
    *) tar -xof "$1" -C tree ;;
  esac
}

# Replaces ./tree with the one directory in it.
strip_top() {
  mv tree outer
  # shellcheck disable=SC2012,SC2046 # Any odd name fails the test below. Splitting drops wc's spaces.
  set -- $(ls -A outer | wc -l) "outer/$(ls -A outer)"
  { [ "$1" = 1 ] && [ -d "$2" ] && [ ! -h "$2" ]; } || refuse "'strip' needs one directory at the top"
  mv "$2" tree; rmdir outer
}

# NEW_TREE: removes what the record lists and the new tree lacks.
drop_listed() {
  [ -O "$record" ] && [ ! -h "$record" ] || return 0
  export new="$1"
  xargs -0 sh -c 'for name do [ -e "$new/$name" ] || [ -h "$new/$name" ] || rm -f "$name"; done' \
    sh <"$record/files"
  xargs -0 sh -c 'for name do [ -d "$new/$name" ] || rmdir "$name" 2>/dev/null; done; :' \
    sh <"$record/directories"
}

# ORIGIN [found]: moves ./tree into place, from the staging directory.
# shellcheck disable=SC2154 # stage_in sets stage and staged.
install_tree() {
  mkdir -m 700 "$record"
  printf '%s\n' "$1" >"$record/origin"
  [ -z "$2" ] || : >"$record/found"
  cd tree || exit
  rm -rf "$record"
  find . ! -type d -print0 >"../$record/files"
  find . -depth -type d ! -name . -print0 >"../$record/directories"
  digest_listed "../$record" >"../$record/digest"
  cd -P ../.. || exit
  drop_listed "$staged/tree"
  for name in "$stage"/tree/* "$stage"/tree/.[!.]* "$stage"/tree/..?*; do
    if [ -e "$name" ] || [ -h "$name" ]; then cp -alf "$name" .; fi
  done
  rm -rf "$record"
  mv "$stage/$record" .
}
