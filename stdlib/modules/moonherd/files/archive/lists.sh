# shellcheck shell=sh disable=SC2016,SC2154 # The quoted scripts are awk's. archive.sh sets $top.
# Lists of names, worked on in linear time. It is a part of archive.sh.
#
# A list has a line for each name, such as ./bin/run. The byte 1 stands for a newline in a name.
# Functions read a list from stdin, and those that choose names print a list.

to_list() { LC_ALL=C tr '\n\0' '\001\n'; }
from_list() { LC_ALL=C tr '\001\n' '\n\0'; }

# LIST...: for lists that are kept in variables.
print_list() {
  for list do
    [ -z "$list" ] || printf '%s\n' "$list"
  done
}

# AWK_PATTERN LIST: the pattern can ask whether a name is `in listed`.
choose() {
  { print_list "$2" /; cat; } | LC_ALL=C awk '
    function parent(name) { sub("/[^/]*$", "", name); return name }
    function is_covered(name) {
      for (; name != "."; name = parent(name)) if (name in listed) return 1
      return 0
    }
    $0 == "/" { choosing = 1; next }
    !choosing { listed[$0]; next }
  '"$1"
}

# Each takes a LIST. A name is `outside` if neither it nor a directory above it is listed.
among() { choose '$0 in listed' "$1"; }
except() { choose '!($0 in listed)' "$1"; }
outside() { choose '!is_covered($0)' "$1"; }
directly_in() { choose 'parent($0) in listed' "$1"; }

# COMMAND IS_BY_DIRECTORY: prints shell text that calls the command with all the names.
print_calls() {
  LC_ALL=C awk -v command="$1" -v is_by_directory="$2" -v q="'" '
    function word(text) {
      gsub(q, q "\"" q "\"" q, text)
      gsub("\001", "\n", text)
      return " " q text q
    }
    {
      name = $0
      if (is_by_directory) {
        match(name, "/[^/]*$")
        directory = substr(name, 1, RSTART - 1)
        name = "." substr(name, RSTART)
      }
      if (NR == 1 || directory != last_directory || count == 500) {
        printf "\n%s%s", command, is_by_directory ? word(directory) : ""
        last_directory = directory
        count = 0
      }
      printf "%s", word(name)
      count++
    }'
}

# FUNCTION: as xargs, for a function.
in_batches() {
  calls=$(print_calls "$1" '') || exit
  eval "$calls"
}

# COMMAND...: runs it in each directory below $top, entered under the rule about links, with the
# names that are in that one. $directory says which it is.
by_directory() {
  directory_command=$*
  calls=$(print_calls run_in_directory yes) || exit
  eval "$calls"
}

# DIRECTORY NAME...
run_in_directory() (
  directory=$1
  shift
  herd_enter "$top/$directory"
  $directory_command "$@"
)

# TEST...: chooses the names that pass these tests of find's.
matching() {
  from_list | xargs -0 sh -c '
    tests=
    while [ "$1" != -- ]; do
      tests="$tests $1"
      shift
    done
    shift
    set -f
    [ $# = 0 ] || find "$@" -prune \( $tests \) -print0 2>/dev/null || :' sh "$@" -- | to_list
}

existing() { matching -type d -o ! -type d; }
