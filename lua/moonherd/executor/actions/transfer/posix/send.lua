---Puts a file or a tree on a POSIX target, in one job.
---
---The script works inside a private directory beside the destination, where the item is called
---`new`, and gives it its owner and mode there. So nobody sees it half made, and nobody who can
---write to the destination can swap in a link for root to follow.
local jobs = require("moonherd.executor.job")
local portable = require("moonherd.transport.shell.posix.portable")
local script = require("moonherd.executor.actions.transfer.posix.script")
local system = require("moonherd.core.system")
local text = require("moonherd.base.text")
local transfer = require("moonherd.executor.actions.transfer")

local quote = text.shell_quote

local NO_TAR = 80
local SET_ID = tonumber("6000", 8)
local OWNER_WRITE = tonumber("200", 8)

local ENTER_STAGE = [[
if [ -n "$name" ] && [ -d "$destination" ]; then parent=$destination leaf=$name; fi
[ -d "$parent" ] || fail "there is no directory $parent, or it cannot be reached"
cd -P "$parent" 2>/dev/null || fail "$parent: Permission denied"
stage=$PWD/$stage old=../$leaf
trap 'rm -rf "$stage"' EXIT
trap 'exit 1' HUP INT PIPE TERM
why=$(mkdir -m 700 "$stage" 2>&1) || fail "$parent: ${why##*: } (from mkdir)"
cd "$stage" || exit 1
receive() {
  cat >"$1" || exit 1
  [ $(wc -c <"$1") -eq "$size" ] || fail "only part of it arrived"
}
]]

local RECEIVE_FILE = [[
[ ! -d "$old" ] || fail "$leaf is a directory"
[ ! -e "$old" ] || [ -f "$old" ] || [ -L "$old" ] || fail "$leaf is not a regular file"
receive new
]]

-- In a sticky directory such as /tmp, anyone could have put the old file there to get the new one.
-- With an ACL the group's bits are its mask, which alone would let the group in. Only cp copies one.
local INHERIT = [[
if [ -f "$old" ] && { [ ! -k .. ] || [ -O "$old" ]; }; then
  inspect "$old"
  case $listing in ??????????+*)
    cp -p "$old" twin && chmod u+w twin && cat new >twin && mv -f twin new || exit $CHMOD
  esac
  chown "$uid:$gid" new 2>/dev/null || chgrp "$gid" new 2>/dev/null
  [ -n "$mode" ] || mode=$(printf %o "$bits")
fi
]]

local PLACE_FILE = [[
[ -z "$owner" ] || chown -- "$owner" new || exit $CHOWN
mode=${mode:-$new_mode}
[ -z "$mode" ] || chmod "$mode" new || exit $CHMOD
mv -f new "$old" || exit $MV
]]

local RECEIVE_TREE = [[
tar -xpmof - || exit 1
[ -d whole ] || fail "only part of it arrived"
]]

local RECEIVE_TREE_WITHOUT_TAR = portable.first_bytes
  .. [[
receive archive
directory() { mkdir -m "$2" "$1" || exit 1; }
link() { ln -s -- "$2" "$1" || exit 1; }
file() {
  tail -c "+$3" archive 2>/dev/null | first_bytes "$4" >"$1" || exit 1
  [ "$4" = 0 ] || [ -s "$1" ] || fail "tail could not cut $1 out of the archive"
  chmod "$2" "$1" || exit $CHMOD
}
]]

-- Whatever could stop a merge is looked for first, and then no signal may stop it half way.
local PLACE_TREE = [[
examine() {
  if real_directory "new$1"; then
    present "$old$1" || return 0
    real_directory "$old$1" || fail "$leaf$1 is in the way of a directory"
    [ -w "$old$1" ] || fail "$leaf$1: Permission denied"
    for item in "new$1"/* "new$1"/.[!.]* "new$1"/..?*; do
      if present "$item"; then examine "${item#new}"; fi
    done
  elif real_directory "$old$1"; then
    fail "the directory $leaf$1 is in the way of a file"
  fi
}
move() { into=$old$1/; shift; [ $# = 0 ] || mv -f "$@" "$into" || exit $MV; }
merge() {
  for item in "new$1"/* "new$1"/.[!.]* "new$1"/..?*; do
    if real_directory "$item" && [ -d "$old${item#new}" ]; then merge "${item#new}"
    elif present "$item"; then set -- "$@" "$item"
    fi
    if [ $# -gt 200 ]; then move "$@"; set -- "$1"; fi
  done
  move "$@"
}
examine ""
trap '' HUP INT PIPE TERM
if [ -d "$old" ]; then merge ""; else mv new "$old" || exit $MV; fi
]]

---@type table<moonherd.Shell, true>
local without_tar = setmetatable({}, { __mode = "k" })

---@param mode integer
---@return string
local function octal(mode)
  return ("%o"):format(mode)
end

---@param delivery moonherd.Delivery
---@return string
local function opening(delivery)
  local payload = delivery.payload
  local destination = delivery.destination == "~" and "~/." or delivery.destination
  local trimmed = payload.entries and destination:match("^(.*[^/])/*$") or destination
  local parent, leaf = trimmed:match("^(.-)([^/]*)$")
  return script.assign({
    destination = script.path(destination),
    parent = script.path(parent:match("^(.+)/$") or parent),
    leaf = quote(leaf),
    name = quote(delivery.name or ""),
    stage = ".moonherd-" .. system.token(),
    size = tostring(payload.size),
    owner = quote(transfer.ownership(delivery)),
    mode = payload.mode and octal(payload.mode) or "",
    new_mode = delivery.secret and "600" or "",
  }) .. ENTER_STAGE
end

---@param entries moonherd.TreeEntry[]
---@return string commands That cut each entry out of the archive.
local function extraction(entries)
  local lines = { RECEIVE_TREE_WITHOUT_TAR }
  for i, entry in ipairs(entries) do
    local words = { entry.type, entry.name, entry.link or octal(entry.mode) }
    if entry.type == "directory" then
      words[3] = octal(entry.mode | OWNER_WRITE)
    elseif entry.type == "file" then
      words[4], words[5] = tostring(entry.offset + 1), tostring(entry.size)
    end
    lines[i + 1] = text.shell_join(words) .. "\n"
  end
  return table.concat(lines)
end

---`chown` clears set-id bits, and a read-only directory could not have been filled or moved.
---@param entries moonherd.TreeEntry[]
---@return string commands
local function placement(entries)
  local lines = { '[ -z "$owner" ] || chown -Rh -- "$owner" new || exit $CHOWN; set --\n' }
  for _, entry in ipairs(entries) do
    if entry.type == "file" and entry.mode & SET_ID ~= 0 then
      lines[#lines + 1] = ("chmod %o %s || exit $CHMOD\n"):format(entry.mode, quote(entry.name))
    elseif entry.type == "directory" and entry.mode & OWNER_WRITE == 0 then
      local path = '"$old"' .. quote(entry.name:match("/.*") or "")
      lines[#lines + 1] = ('present %s || set -- "$@" %s\n'):format(path, path)
    end
  end
  return table.concat(lines) .. PLACE_TREE .. '[ $# = 0 ] || chmod u-w "$@" || exit $CHMOD\n'
end

---@param delivery moonherd.Delivery
---@param has_tar boolean
---@return string
local function compose(delivery, has_tar)
  local entries = delivery.payload.entries
  if not entries then
    local inherit = delivery.inherit and script.INSPECT .. INHERIT or ""
    return opening(delivery) .. RECEIVE_FILE .. inherit .. PLACE_FILE
  elseif has_tar then
    local guard = ("command -v tar >/dev/null || exit %d\n"):format(NO_TAR)
    return guard .. opening(delivery) .. RECEIVE_TREE .. placement(entries)
  end
  return opening(delivery) .. extraction(entries) .. placement(entries)
end

---@async
---@param shell moonherd.Shell
---@param delivery moonherd.Delivery
---@param job moonherd.Job
local function send(shell, delivery, job)
  local has_tar = not without_tar[shell]
  local outcome = shell:run(
    script.PRELUDE .. compose(delivery, has_tar),
    jobs.plain(job, { stdin = delivery.payload.input, on_progress = job.on_progress })
  )
  if has_tar and outcome.exit_code == NO_TAR then
    without_tar[shell] = true
    return send(shell, delivery, job)
  end
  script.check(outcome, outcome.output and outcome.output:merged() or "", "WRITE_ERROR")
end

return send
