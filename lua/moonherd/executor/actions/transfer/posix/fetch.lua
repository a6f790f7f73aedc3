---Takes a file or a tree from a POSIX target, in one job.
local portable = require("moonherd.transport.shell.posix.portable")
local receive = require("moonherd.executor.actions.transfer.receive")
local script = require("moonherd.executor.actions.transfer.posix.script")

local FILE = [[
if [ ! -d "$source" ]; then
  [ -e "$source" ] || why=$(ls -Ld "$source" 2>&1) || fail "${why##*: }"
  [ -f "$source" ] || fail "it is not a regular file"
  [ -r "$source" ] || fail "Permission denied"
  inspect "$source"
  printf 'file %o %s\n' "$bits" "$bytes"
  exec cat "$source"
fi
]]

local REFUSE_TREE = 'fail "it is a directory"\n'

-- GNU tar alone exits with 1 when a file, such as a log, grew while it was read. Its warnings are
-- held back, because on a terminal they would land in the archive, which it only writes to a pipe.
-- Without tar, the shell writes cpio's portable format, whose headers are only octal text.
local TREE = portable.first_bytes
  .. [[
cd -P "$source" 2>/dev/null || fail "Permission denied"
echo tree 0 0
if command -v tar >/dev/null; then
  { why=$({ { COPYFILE_DISABLE=1 tar -cf - .; echo ":$?" >&2; } | cat >&3; } 2>&1); } 3>&1 || exit 1
  case $why in
    *:0) exit 0;;
    *:1) tar --version 2>/dev/null | grep -q GNU && exit 0
  esac
  fail "${why%:*}"
fi
header() { printf '070707%06o%06o%06o%06o%06o%06o%06o%011o%06o%011o%s\000' 0 0 "$2" 0 0 1 0 0 $((${#1} + 1)) "$3" "$1"; }
emit() {
  if [ -L "$1" ]; then
    link=$(readlink "$1" && echo .) || exit 1
    link=${link%??}
    header "$1" $((40960 + 511)) ${#link}; printf %s "$link"
  elif [ -f "$1" ]; then
    inspect "$1"
    [ "$bytes" -lt 8589934592 ] || fail "$1 has 8 GiB or more, which needs tar"
    header "$1" $((32768 + bits)) "$bytes"; first_bytes "$bytes" <"$1" || exit 1
  elif [ -d "$1" ]; then
    [ -r "$1" ] && [ -x "$1" ] || fail "$1: Permission denied"
    inspect "$1"; header "$1" $((16384 + bits)) 0
    for item in "$1"/* "$1"/.[!.]* "$1"/..?*; do emit "$item"; done
  fi
}
emit .
header 'TRAILER!!!' 0 0
]]

---@async
---@param shell moonherd.Shell
---@param source string
---@param sink moonherd.Sink
---@param job moonherd.Job
return function(shell, source, sink, job)
  local text = script.PRELUDE
    .. script.INSPECT
    .. script.assign({ source = script.path(source) })
    .. FILE
    .. (sink.files_only and REFUSE_TREE or TREE)
  ---@async
  receive(sink, job, script.check, function(streaming)
    return shell:run(text, streaming)
  end)
end
