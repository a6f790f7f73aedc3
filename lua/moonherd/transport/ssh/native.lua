---Connections through the system's OpenSSH: a master that logs in once, and an ssh for each program.
local failure = require("moonherd.transport.ssh.failure")
local fiber = require("moonherd.fiber")
local files = require("moonherd.base.files")
local identities = require("moonherd.transport.ssh.identities")
local process = require("moonherd.core.process")
local system = require("moonherd.core.system")
local tables = require("moonherd.base.tables")
local text = require("moonherd.base.text")
local tokens = require("moonherd.transport.ssh.tokens")
local trust = require("moonherd.transport.ssh.trust")
local uv = require("luv")

local M = {}

---The pool counts one descriptor for a connection, and these have several.
local FILE_LIMIT = 1 << 16
---A socket's path has about 100 bytes, and ssh makes it under a longer name first.
local TMPDIR_MAX = 50

---Runs ssh until our end of stdin closes, so that no master outlives us, however we end.
local SUPERVISOR = [[
exec 3<&0
(trap '' INT HUP; read -r _ <&3; kill $$; rm -f "$0/master"; rmdir "$0") >/dev/null 2>&1 &
exec "$@" </dev/null 3<&-]]

---@class moonherd.NativeConnection: moonherd.Connection
---@field argv string[] Up to the host.
---@field host string
---@field master moonherd.Stream?
---@field socket string?
local Native = { home = true, login_shell = true }
Native.__index = Native

---@param command string
---@param opts { tty: boolean? }?
---@return moonherd.Stream
function Native:exec(command, opts)
  local argv = tables.extend({}, self.argv)
  tables.extend(argv, { opts and opts.tty and "-tt" or "-T", "-e", "none" })
  return process.spawn(tables.extend(argv, { "--", self.host, command }))
end

---ssh removes its socket as it ends, which shows even if the loop has not run since.
---@return boolean
function Native:alive()
  return not (self.master and self.master:ending())
    and (not self.socket or files.kind(self.socket) ~= nil)
end

function Native:close()
  if self.master then
    self.master:close()
  end
end

---ssh looks in the account's home, and we in $HOME. Where those differ it is told of our files.
---@param route moonherd.SshRoute
---@param add fun(flag: string, value: any)
local function add_home(route, add)
  if uv.os_homedir() == (uv.os_get_passwd() or {}).homedir then
    return
  end
  local config = files.expand("~/.ssh/config")
  add("-F", route.settings["load-config"] ~= false and files.kind(config) and config)
  for _, path in ipairs(identities.default_paths(route)) do
    add("-i", files.kind(path) and path)
  end
  local known = table.concat(trust.user_files(route), '" "'):gsub("%%", "%%%%")
  add("-o", known ~= "" and 'UserKnownHostsFile="' .. known .. '"')
end

---@param route moonherd.SshRoute
---@return string[] argv ssh, with what the inventory says. It reads ssh_config by itself.
local function command_for(route)
  local settings = route.settings
  local program, key = settings["ssh-command"] or "ssh", settings["private-key"]
  if type(key) == "table" then
    failure.raise("CONNECT_ERROR", "OpenSSH cannot take key-data; give private-key a path")
  end
  local argv = tables.extend({}, type(program) == "table" and program or { program })
  local check, interval, count = settings["host-key-check"], route:keepalive()
  local function add(flag, value)
    tables.extend(argv, value and { flag, tostring(value) } or {})
  end
  add("-F", settings["load-config"] == false and "none")
  add("-l", settings.user)
  add("-i", key and files.expand(key --[[@as string]]))
  add("-J", settings.proxyjump)
  add("-o", settings.port and "Port=" .. settings.port)
  add("-o", settings["batch-mode"] ~= false and "BatchMode=yes")
  add("-o", check ~= nil and "StrictHostKeyChecking=" .. (check and "yes" or "no"))
  add("-o", check == false and "UserKnownHostsFile=/dev/null")
  add("-o", "ConnectTimeout=" .. math.ceil(route.timeout))
  add("-o", "ServerAliveInterval=" .. interval)
  add("-o", "ServerAliveCountMax=" .. count)
  add("-o", "ClearAllForwardings=yes")
  add("-o", "RemoteCommand=none")
  if not settings["ssh-command"] then
    add_home(route, add)
  end
  return argv
end

---@param stream moonherd.Stream One that has ended.
---@param said string
---@param program string
local function raise_failure(stream, said, program)
  local ending = stream:ending() --[[@as moonherd.Ending]]
  if ending.unstarted then
    failure.raise("CONNECT_ERROR", "cannot run %s: %s", program, ending.failure)
  end
  local issue = said:find("Host key verification failed") and "HOST_KEY_ERROR"
    or said:find("Permission denied %(") and "AUTH_ERROR"
    or "CONNECT_ERROR"
  failure.raise(issue, "%s failed: %s", program, (text.trim(said):gsub("%s*[\r\n]+", " ")))
end

---Waits until the stream prints `mark` or ends.
---@async
---@param stream moonherd.Stream
---@param mark string?
---@return boolean succeeded
---@return string stderr
local function await(stream, mark)
  local stdout, stderr = "", ""
  stream:collect()
  while true do
    local ending, output = stream:ending(), stream:take()
    stdout, stderr = (stdout .. output:stdout()):sub(-1000), (stderr .. output:stderr()):sub(-4000)
    if ending or (mark and stdout:find(mark, 1, true)) then
      stream:collect(0)
      return not ending or (not mark and ending.exit_code == 0), stderr
    end
    fiber.watch(stream)
  end
end

---@async
---@param route moonherd.SshRoute
---@return boolean
function Native:has_users_master(route)
  local path = route.options.controlpath
  if not (path and files.kind(route:path(path))) then
    return false
  end
  local argv = tables.extend(tables.extend({}, self.argv), { "-O", "check", "--", self.host })
  local check <close> = process.spawn(argv)
  return (await(check))
end

---@param route moonherd.SshRoute
---@param mark string It prints this once it has logged in.
function Native:start_master(route, mark)
  local base = #uv.os_tmpdir() <= TMPDIR_MAX and uv.os_tmpdir() or "/tmp"
  local directory, why = uv.fs_mkdtemp(base .. "/moonherd-ssh-XXXXXX")
  if not directory then
    failure.raise("CONNECT_ERROR", "cannot make a directory for ssh's socket: %s", why)
  end
  self.socket = directory .. "/master"
  tables.extend(self.argv, { "-S", (self.socket:gsub("%%", "%%%%")) })
  local argv = tables.extend({ "/bin/sh", "-c", SUPERVISOR, directory }, self.argv)
  for _, option in ipairs({
    "ControlMaster=yes",
    "ControlPersist=no",
    "PermitLocalCommand=yes",
    "LocalCommand=echo " .. mark,
  }) do
    tables.extend(argv, { "-o", option })
  end
  tables.extend(argv, { "-N", "--", self.host })
  self.master = process.spawn(argv, { terminal = route.settings["batch-mode"] == false })
end

---@async
---@param route moonherd.SshRoute
function Native:log_in(route)
  local program, mark = self.argv[1], nil
  if files.basename(program) == "ssh" and not self:has_users_master(route) then
    mark = system.token()
    self:start_master(route, mark)
  end
  -- Another program need not know of masters, so it only has to show that it gets through.
  local probe <close> = not mark and self:exec("exit") or nil
  local stream = probe or self.master --[[@as moonherd.Stream]]
  if probe then
    probe:end_input()
  end
  -- ConnectTimeout ends with the handshake. A key may then wait for a touch, or a prompt for us.
  local in_time, ok, said = fiber.within(route.timeout + 120, await, stream, mark)
  if not in_time then
    failure.raise("CONNECT_ERROR", "%s did not finish logging in", program)
  elseif not ok then
    raise_failure(stream, said, program)
  end
  tables.extend(self.argv, { "-o", "ControlMaster=no", "-o", "PermitLocalCommand=no" })
  tables.extend(self.argv, { "-o", "LogLevel=FATAL" }) -- Its remarks are not the program's stderr.
end

---@async
---@param route moonherd.SshRoute
---@return moonherd.Connection
function M.connect(route)
  local options = route.options
  tokens.check_name(options.alias)
  if options.proxycommand or options.proxyjump then
    tokens.check_name(options.user)
  end
  system.raise_file_limit(FILE_LIMIT)
  local self = { argv = command_for(route), host = options.alias, user = route.settings.user }
  setmetatable(self, Native)
  -- With a command of their own, the user may come from a file that we have not read.
  self.user = self.user or not route.settings["ssh-command"] and options.user or nil
  local ok, err = pcall(self.log_in, self, route)
  if not ok then
    self:close()
    error(err, 0)
  end
  return self
end

return M
