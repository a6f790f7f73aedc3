---What a transport is, and where they are found. Each loads on first use.
local errors = require("moonherd.base.errors")

local M = {}

---@alias moonherd.Report fun(target: moonherd.Target, outcome: moonherd.Outcome)

---It has either `connect` or `batch`. Its settings are in `target.transport_config`.
---@class moonherd.Transport
---@field connect (async fun(target: moonherd.Target, runtime: moonherd.Runtime): moonherd.Connection)? Raises a connect error.
---@field shell (fun(target: moonherd.Target): "posix"|"powershell")? By default "posix".
---@field descriptors { connection: integer, job: integer }? The open files that each takes.
---@field batch (async fun(action: moonherd.Action, targets: moonherd.Target[], job: moonherd.Job, report: moonherd.Report, runtime: moonherd.Runtime))? Does a whole action, and reports each target once.
---@field own_tasks boolean? The transport has the tasks itself, so none is loaded.
---@field available (async fun(target: moonherd.Target, runtime: moonherd.Runtime))? With `batch`: raises a connect error if the target cannot be reached.
---@field batch_key (fun(target: moonherd.Target): string)? Targets with the same key share a batch. Without it each is alone.

---@return table<string, moonherd.Transport>
local function registered()
  return {}
end

---@type table<string, moonherd.Transport>
local built_in = setmetatable({}, {
  __index = function(loaded, name)
    loaded[name] = require("moonherd.transport.builtin." .. name)
    return loaded[name]
  end,
})

---Adds a transport to one instance, or replaces one of ours there.
---@param runtime moonherd.Runtime
---@param name string
---@param transport moonherd.Transport
function M.register(runtime, name, transport)
  runtime:part(registered)[name] = transport
end

---@param runtime moonherd.Runtime
---@param name string
---@return moonherd.Transport? transport One that was added with `register`.
function M.custom(runtime, name)
  return runtime:part(registered)[name]
end

---@param runtime moonherd.Runtime
---@param name string One that the inventory has checked.
---@return moonherd.Transport
function M.get(runtime, name)
  return M.custom(runtime, name) or built_in[name]
end

M.CONNECT_ERROR = "puppetlabs.tasks/connect-error"
M.FILE_ERROR = "puppetlabs.tasks/task_file_error"

---@param target moonherd.Target
---@param why string The cause, and what to do about it.
---@param issue_code ("CONNECT_ERROR"|"AUTH_ERROR"|"HOST_KEY_ERROR"|"EXEC_ERROR")?
---@return moonherd.Error
function M.connect_error(target, why, issue_code)
  local msg = ("Failed to connect to %s: %s"):format(target.safe_name, why)
  return errors.new(M.CONNECT_ERROR, msg, nil, issue_code or "CONNECT_ERROR")
end

return M
