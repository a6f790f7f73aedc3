---Takes a file or a tree from a POSIX target, in one job. The script prints one line that says
---which it is, and then the content or an archive.
local jobs = require("moonherd.executor.job")
local script = require("moonherd.executor.transfer.posix.script")
local transfer = require("moonherd.executor.transfer")

local NONSENSE = "the target sent neither a file nor a tree"
local COMPLAINTS_KEPT = 4096

local FILE = [[
if [ ! -d "$source" ]; then
  why=$(ls -Ld "$source" 2>&1) || fail "${why##*: }"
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
local TREE = [[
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
    header "$1" $((32768 + bits)) "$bytes"; head -c "$bytes" "$1" || exit 1
  elif [ -d "$1" ]; then
    [ -r "$1" ] && [ -x "$1" ] || fail "$1: Permission denied"
    inspect "$1"; header "$1" $((16384 + bits)) 0
    for item in "$1"/* "$1"/.[!.]* "$1"/..?*; do emit "$item"; done
  fi
}
emit .
header 'TRAILER!!!' 0 0
]]

---@param said string The first of the script's stdout.
---@param sink moonherd.Sink
---@return string? rest What follows the header; nil if there is none.
local function begin(said, sink)
  local kind, mode, size, rest = said:match("^(%l+) ([0-7]+) (%d+)\n(.*)$")
  if kind == "file" then
    sink:begin(kind, tonumber(mode, 8), math.tointeger(tonumber(size)))
  elseif kind == "tree" and not sink.files_only then
    sink:begin(kind, 0)
  else
    return nil
  end
  return rest
end

---@async
---@param shell moonherd.Shell
---@param source string
---@param sink moonherd.Sink
---@param job moonherd.Job
return function(shell, source, sink, job)
  local said, begun = { stdout = "", stderr = "" }, false

  ---@async
  local function on_output(bytes, channel)
    if begun and channel == "stdout" then
      sink:write(bytes)
    elseif #said[channel] < COMPLAINTS_KEPT then
      said[channel] = said[channel] .. bytes
      local rest = channel == "stdout" and begin(said.stdout, sink)
      if rest then
        begun, said.stdout = true, ""
        sink:write(rest)
      end
    elseif channel == "stdout" then
      error(transfer.failure(NONSENSE, "DOWNLOAD_ERROR"))
    end
  end

  local text = script.PRELUDE
    .. script.INSPECT
    .. script.assign({ source = script.path(source) })
    .. FILE
    .. (sink.files_only and REFUSE_TREE or TREE)
  local outcome = shell:run(text, jobs.plain(job, { capture = false, on_output = on_output }))
  script.check(outcome, said.stdout .. said.stderr, "DOWNLOAD_ERROR")
  if not begun then
    error(transfer.failure(NONSENSE, "DOWNLOAD_ERROR"))
  end
end
