# shellcheck shell=sh
# Unpacking into ./tree, in the stage. It is a part of archive.sh.

# ARCHIVE: its first bytes say what it is.
unpack() {
  [ -r "$1" ] || refuse "cannot read $1"
  mkdir tree
  case $(od -An -tx1 -N4 "$1" | tr -d ' \n') in
    504b0304 | 504b0506) unpack_zip "$1" ;;
    1f8b*) unpack_tar gzip -dc <"$1" ;;
    425a683?) unpack_tar bzip2 -dc <"$1" ;;
    fd377a58) unpack_tar xz -dc <"$1" ;;
    28b52ffd | 5?2a4d18) unpack_tar zstd -dc <"$1" ;;
    *) unpack_tar cat <"$1" ;;
  esac
  make_directories_searchable
  chmod u+rwx tree
  [ -z "$(find tree -name "*$(printf '\001')*")" ] || refuse "a name in the archive holds the byte 1"
}

# Some tools give directories a file's mode.
make_directories_searchable() { find tree -type d ! -perm -100 -exec chmod a+x {} \;; }

# DECOMPRESSOR...: it is read to its end, where its checksum is. Warnings are shown only on failure.
unpack_tar() {
  command -v "$1" >/dev/null || refuse "the archive needs $1, which is not installed"
  {
    { "$@" || : >damaged; } | { tar -xof - -C tree && cat >/dev/null; } || : >damaged
  } 2>said
  [ ! -e damaged ] || refuse "the archive cannot be unpacked: $(cat said)"
}

# ARCHIVE
unpack_zip() {
  command -v unzip >/dev/null || refuse "the archive needs unzip, which is not installed"
  # Info-ZIP would ask for a password, and in some locales it escapes what is not ASCII.
  if ! UNZIP='-P none' LC_ALL=C.UTF-8 unzip -qo "$1" -d tree >said 2>&1 </dev/null; then
    # Its exit code is the same for this warning as for files that it has skipped.
    if [ ! -s said ] || grep -qv 'appears to use backslashes' said; then
      refuse "the archive cannot be unpacked: $(cat said)"
    fi
  fi
  make_directories_searchable
  if ! unzip -v 2>&1 | grep -q Info-ZIP; then
    split_at_backslashes
  elif has_garbled_name "$1"; then
    command -v python3 >/dev/null || refuse "unzip garbles names in this zip, so it needs python3"
    rm -rf tree
    python3 -I -m zipfile -e "$1" tree
    split_at_backslashes
  fi
}

# ARCHIVE: Info-ZIP takes the UTF-8 in a zip from Windows for a DOS code page. The name that it
# makes of that is nowhere in the archive.
has_garbled_name() (
  export LC_ALL=C
  name=$(find tree -name '*[! -~]*' | sed -n '1s|.*/||p')
  [ -n "$name" ] && ! grep -qF -e "$name" "$1"
)

# Only Info-ZIP splits the names in a zip from Windows. Left whole, they give nothing but files.
split_at_backslashes() {
  [ -z "$(find tree ! -path tree ! -type f)" ] || return 0
  for flat in tree/*\\* tree/.*\\*; do
    [ -e "$flat" ] || continue
    nested=$(printf %s "$flat" | tr '\134' /)
    case $nested/ in */../*) refuse "the archive holds a name with '..': ${flat#tree/}" ;; esac
    mkdir -p "${nested%/*}"
    case $nested in
      */) rm "$flat" ;;
      *) mv "$flat" "$nested" ;;
    esac
  done
}

# NAME...: macOS keeps the extended attributes of NAME in a file called ._NAME.
drop_apple_doubles() {
  for double do
    described=${double%/*}/${double##*/._}
    if [ -e "$described" ] || [ -h "$described" ]; then printf '%s\0' "$double"; fi
  done | xargs -0 rm -f
}

# LEVELS: leaves in ./tree what is to be installed.
trim_tree() {
  rm -rf tree/__MACOSX
  find ./tree -type f -name '._*' -print0 | to_list | in_batches drop_apple_doubles
  levels=$1
  while [ $((levels -= 1)) -ge 0 ]; do
    strip_top
  done
  rm -rf tree/.moonherd-archive tree/.moonherd-archive.*
}

# Replaces ./tree with the one directory in it.
strip_top() {
  mv tree outer
  rm -f outer/.DS_Store outer/pax_global_header
  # Several names, or an odd one, fail the test.
  only=outer/$(ls -A outer)
  { [ "$only" != outer/ ] && [ -d "$only" ] && [ ! -h "$only" ]; } ||
    refuse "'strip' needs one directory at the top"
  chmod u+rwx "$only"
  mv "$only" tree
  rmdir outer
}
