---Each transport's settings, as shapes (`project/shape.lua`) under Bolt's names.
local merge = require("moonherd.base.tables").merge

local TEXT, SECRET, PATH = { scalar = "text" }, { scalar = "secret" }, { scalar = "path" }
local BOOLEAN, PORT, SECONDS = { scalar = "boolean" }, { scalar = "port" }, { scalar = "seconds" }
local LIST, WORDS = { items = TEXT }, { scalar = "text", items = TEXT }

---@param shape moonherd.Shape
---@param value any
---@return moonherd.Shape
local function default(shape, value)
  return merge(shape, { default = value })
end

local STAGING = {
  cleanup = default(BOOLEAN, true),
  tmpdir = TEXT,
  interpreters = { values = WORDS },
}

local POSIX = merge(STAGING, {
  ["run-as"] = TEXT,
  ["run-as-command"] = LIST,
  ["sudo-executable"] = default(TEXT, "sudo"),
  ["sudo-password"] = SECRET,
})

local LOGIN = { host = TEXT, port = PORT, user = TEXT, password = SECRET }
local CONTAINER = merge(POSIX, { host = TEXT, tty = BOOLEAN, ["shell-command"] = TEXT })

-- What ssh_config can also say has no default here, so that it decides.
local SSH = merge(POSIX, LOGIN, {
  ["private-key"] = { scalar = "path", keys = { ["key-data"] = SECRET } },
  ["host-key-check"] = BOOLEAN,
  ["connect-timeout"] = SECONDS,
  ["disconnect-timeout"] = default(SECONDS, 5),
  ["load-config"] = default(BOOLEAN, true),
  proxyjump = TEXT,
  tty = default(BOOLEAN, false),
  ["script-dir"] = TEXT,
  ["login-shell"] = {
    scalar = "text",
    one_of = { "sh", "bash", "zsh", "dash", "ksh", "powershell" },
    default = "bash",
  },
  extensions = WORDS,
  ["encryption-algorithms"] = LIST,
  ["host-key-algorithms"] = LIST,
  ["kex-algorithms"] = LIST,
  ["mac-algorithms"] = LIST,
  ["native-ssh"] = BOOLEAN,
  ["ssh-command"] = WORDS,
  ["copy-command"] = WORDS,
  ["batch-mode"] = default(BOOLEAN, true),
})

local WINRM = merge(STAGING, LOGIN, {
  ssl = default(BOOLEAN, true),
  ["ssl-verify"] = default(BOOLEAN, true),
  cacert = PATH,
  realm = TEXT,
  ["basic-auth-only"] = default(BOOLEAN, false),
  ["connect-timeout"] = default(SECONDS, 10),
  ["file-protocol"] = { scalar = "text", one_of = { "winrm", "smb" }, default = "winrm" },
  ["smb-port"] = default(PORT, 445),
  extensions = WORDS,
})

-- No defaults either: the orchestrator's own files come before them.
local PCP = {
  host = TEXT,
  ["service-url"] = TEXT,
  cacert = PATH,
  ["token-file"] = PATH,
  ["task-environment"] = TEXT,
  ["job-poll-interval"] = SECONDS,
  ["job-poll-timeout"] = SECONDS,
  ["read-timeout"] = SECONDS,
}

---@type table<string, moonherd.Shape>
local BUILT_IN = {
  ssh = { keys = SSH },
  winrm = { keys = WINRM },
  pcp = { keys = PCP },
  ["local"] = { keys = merge(POSIX, { ["bundled-ruby"] = BOOLEAN, extensions = WORDS }) },
  docker = { keys = merge(CONTAINER, { ["service-url"] = TEXT }) },
  podman = { keys = CONTAINER },
  lxd = { keys = merge(CONTAINER, { remote = default(TEXT, "local") }) },
  jail = { keys = merge(CONTAINER, { user = TEXT }) },
  remote = { keys = { ["run-on"] = default(TEXT, "localhost"), password = SECRET }, values = {} },
}

local CUSTOM = { keys = merge(POSIX, { password = SECRET }), values = {} }

local M = {}

---@param runtime moonherd.Runtime
---@return table<string, moonherd.Shape> shapes By transport, with those registered, now or later.
function M.new(runtime)
  return setmetatable(merge(BUILT_IN), {
    __index = function(_, name)
      local known = require("moonherd.transport").custom(runtime, name)
        or require("moonherd.transport.custom").load(runtime, name)
      return known and CUSTOM or nil
    end,
  })
end

return M
