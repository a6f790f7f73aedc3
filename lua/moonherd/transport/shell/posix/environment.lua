---Finds what the rc files did to the shell that started a runner, and how to undo that. Each job's
---login shell reads them again, and must start from what the server would have given it.
local quote = require("moonherd.core.quote")
local tables = require("moonherd.base.tables")

local M = {}

---For a `sh` whose parent is the login shell. The kernel keeps the environment that a process
---started with, so this prints the one from before the rc files, and then the one from after them.
---The arguments come in between, to part the two. Last is the server's status, for its umask.
M.REPORT = table.concat({
  "printf %s: TAG",
  "exec 2>/dev/null",
  "PATH=$PATH:/usr/bin:/bin",
  "read -r _p _p _p _server _p </proc/$PPID/stat",
  "cat /proc/$PPID/environ /proc/self/comm /proc/self/environ /proc/$_server/status",
  "printf :%s TAG",
}, ";")

---What a shell sets for itself.
local SHELLS_OWN = tables.set({ "_", "PWD", "OLDPWD", "SHLVL" })

---@param entries string Each ends in a NUL.
---@return table<string, string>
local function variables_of(entries)
  local variables = {}
  for entry in entries:gmatch("([^\0]*)\0") do
    local name, value = entry:match("^([%a_][%w_]*)=(.*)$")
    if name and not SHELLS_OWN[name] then
      variables[name] = value
    end
  end
  return variables
end

---@class moonherd.LoginEnvironment
---@field original table<string, string> What the server gave the login shell.
---@field changed table<string, string> What the rc files made of it.
---@field umask string? The server's.

---Takes the report out of what a launch printed.
---@param printed string
---@param tag string
---@return moonherd.LoginEnvironment? environment nil if the target has no `/proc` to tell it.
---@return string rest
function M.extract(printed, tag)
  local before, report, after = printed:match(("^(.-)%s:(.*):%s(.*)$"):format(tag, tag))
  if not report then
    return nil, printed:match("^(.-)" .. tag .. ":") or printed
  end
  local original, changed, status = report:match("^(.-\0)[^=\0\n]+\n(.*\0)(.*)$")
  if not original then
    return nil, before .. after
  end
  local is_server = status:find("^Name:%s*sshd") or status:find("^Name:%s*dropbear")
  local environment = {
    original = variables_of(original),
    changed = variables_of(changed),
    umask = is_server and status:match("\nUmask:%s*(%d+)") or nil,
  }
  return environment, before .. after
end

---@param environment moonherd.LoginEnvironment
---@return string commands For the runner, on one line.
function M.restoration(environment)
  local original, changed = environment.original, environment.changed
  local commands = { "unset SHLVL;" }
  for _, name in ipairs(tables.sorted_keys(changed)) do
    if not original[name] then
      -- Without `command`, a variable that bash keeps read-only would end the job.
      commands[#commands + 1] = ("command unset %s;"):format(name)
    end
  end
  for _, name in ipairs(tables.sorted_keys(original)) do
    if original[name] ~= changed[name] then
      commands[#commands + 1] = ("export %s=%s;"):format(name, quote.text(original[name]))
    end
  end
  commands[#commands + 1] = environment.umask and ("umask %s;"):format(environment.umask)
  return table.concat(commands)
end

return M
