# shellcheck shell=sh
# Writing files whole, for the types that manage a path.

# MESSAGE: fails the resource.
refuse() {
  printf '%s\n' "$*" >&2
  exit 1
}

# DIRECTORY: enters a private directory inside it, where new things are made and then renamed.
# From in there, `..` stays the same directory whatever another user does to the path meanwhile.
stage_in() {
  cd -P "$1" || exit
  [ -w . ] || refuse "no permission to write in $PWD"
  stage=$(mktemp -d .moonherd.XXXXXXXX)
  staged=${PWD%/}/$stage
  trap 'rm -rf "$staged"' EXIT
  trap 'exit 1' HUP INT PIPE TERM
  cd -P "./$stage" || exit
  [ -O . ] || refuse "$staged belongs to another user"
}

# ../NAME...: copies the old files here, so that the new ones keep their access lists and labels.
inherit() {
  cp -a "$@" .
  for name do
    [ ! -h "${name#.}" ] || refuse "${name#../} has become a link"
    [ -w "${name#.}" ] || chmod u+w "${name#.}"
  done
}

# TEXT: prints it without starting a process, whose arguments others could read. mksh's printf would.
put() {
  case ${KSH_VERSION-} in
    '') printf %s "$1" ;;
    *) print -rn -- "$1" ;;
  esac
}

# FILE SIZE: saves the job's input.
receive() {
  cat >"$1"
  [ "$(wc -c <"$1")" -eq "$2" ] || refuse "only part of ${1#./} arrived"
}

# FILE SHA256: fails if it has changed since it was read. An empty digest means no file.
expect_digest() {
  if [ -e "$1" ]; then sum=$(herd_sha256 <"$1"); else sum=; fi
  [ "${sum%% *}" = "$2" ] || refuse "${1#../} was changed by something else meanwhile"
}
