---The sh text of long jobs. A job is a private directory, and a keeper: a shell that leads a new
---session, runs the command and writes down its exit code.
---
---The keeper has the directory's random name among its arguments. A process counts as the keeper
---only if it does, so a pid that was used again, before or after a reboot, is never taken for it.
---Names start with "_", to keep clear of the job's environment.
local in_home = require("moonherd.base.text").in_home
local quote = require("moonherd.base.text").shell_quote

local M = {}

---The exit code of a script that finds no such job.
M.MISSING = 44

local PREFIX = "moonherd-job-"
local DAYS_KEPT = 30

-- It uses only built-ins, since the job may have any PATH. It outlasts a signal to the session.
local KEEPER = [[
trap : HUP INT TERM
echo $$ >"$1/pid"
(_d=$1; shift; unset SHLVL; echo started; exec "$@" >>"$_d/stdout" 2>>"$_d/stderr")
echo $? >"$1/status"]]

local START = [[
(_enter) || exit
find "${_d%%/*}"/%s*/status -user "$(id -u)" -size +0 -mtime +%d 2>/dev/null | while read -r _old; do
  case $_old in "${_d%%/*}"/%s*/status) [ -O "${_old%%/*}" ] && rm -rf -- "${_old%%/*}"; esac
done
_setsid=$(command -v setsid) || { echo "a long job needs the program setsid" >&2; exit 1; }
(umask 077 && mkdir -- "$_d" && cd -- "$_d" && for _f in %s; do : >$_f; done) || exit
(_enter; "$_setsid" /bin/sh -c %s moonherd "$_d" "$@" </dev/null 2>/dev/null &) | read -r _f && exit
rm -rf -- "$_d"
echo "setsid could not start the job; its command and environment may be too large" >&2
exit 1]]

-- Someone else may have made a directory of that name, after ours was removed.
local ENTER = ([[
[ ! -h "$_d" ] && [ -O "$_d" ] && cd -- "$_d" || exit %d
read -r _pid <pid
_alive() {
  case $(tr '\0' ' ' </proc/$_pid/cmdline || ps -ww -o args= -p "$_pid") in *"${_d##*/}"*) return 0; esac
  return 1
} 2>/dev/null
]]):format(M.MISSING)

local STATE = [[
if _alive; then echo running; elif read -r _code <status; then echo "finished $_code"; else echo lost; fi
[ ! -e sensitive ] || echo sensitive]]

-- A session's id is not given to a new process while it has members, so it stays safe to signal.
local KILL = [[
_signal() {
  _found=1
  for _f in /proc/[0-9]*/stat; do
    read -r _line <$_f && set -- $1 ${_line##*") "} && [ "$5" = $_pid ] && [ $2 != Z ] &&
      kill -$1 ${_line%%%% *} && _found=0
  done
  [ -e /proc/$$/stat ] || { kill -$1 -$_pid && _found=0; }
  return $_found
} 2>/dev/null
if _alive; then
  _signal TERM
  _signal CONT
  _n=0
  while _signal 0 && [ $((_n += 1)) -le %d ]; do sleep .1; done
  _n=0
  while _signal KILL && [ $((_n += 1)) -le 50 ]; do sleep .1; done
  _alive || [ -s status ] || echo 137 >status
fi
]]

---@param target moonherd.Target
---@param token string
---@return string text Sets `_d`. Unlike /tmp, /var/tmp outlasts a reboot.
local function locate(target, token)
  local parent = (target.transport_config.tmpdir or "/var/tmp"):gsub("/+$", "")
  local base = parent:find("^[^/]") and "~/" or ""
  local path = parent .. "/" .. PREFIX .. token
  return ("_d=%s%s\n"):format(base, quote(in_home(path) or path))
end

---@param target moonherd.Target
---@param token string
---@param is_sensitive boolean?
---@return string script For `Posix:run_around`.
function M.start(target, token, is_sensitive)
  local names = "pid status stdout stderr" .. (is_sensitive and " sensitive" or "")
  return locate(target, token) .. START:format(PREFIX, DAYS_KEPT, PREFIX, names, quote(KEEPER))
end

---@param target moonherd.Target
---@param token string
---@param script string
---@return string text Runs the script in the job's directory.
function M.within(target, token, script)
  return locate(target, token) .. ENTER .. script
end

---Prints "running", "finished CODE" or "lost", and then "sensitive" if the output is.
M.STATE = STATE

---Removes the files unless it is running, and prints the state that it had.
M.REMOVE = STATE .. '\n_alive || rm -rf -- "$_d"'

---@param grace number Seconds between TERM and KILL.
---@return string script It prints the state afterwards.
function M.kill(grace)
  return KILL:format(math.ceil(grace * 10)) .. STATE
end

---@param tail integer? Only so many of each stream's last bytes.
---@return string script
function M.output(tail)
  local read = tail and ("tail -c %d"):format(tail) or "cat"
  return ("%s stdout && %s stderr >&2"):format(read, read)
end

return M
