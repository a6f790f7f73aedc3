---What the `pool` commands do.
local format = require("moonherd.output.format")
local inputs = require("moonherd.cli.parse.inputs")
local json = require("moonherd.core.json")
local kinds = require("moonherd.cli.parse.kinds")
local tables = require("moonherd.base.tables")
local views = require("moonherd.output.views.pool")

local M = {}

local RUN_TTL = 120 -- Longer than the store takes to restart.

---@param call moonherd.Call
---@param words string[]?
---@return { name: string, value: any }[]
local function read_assignments(call, words)
  return tables.map(words or {}, function(word)
    return kinds.assignment.read(word) or call.refuse("Expected NAME=VALUE, not '%s'.", word)
  end)
end

---@param call moonherd.Call
---@return table opts
local function selection(call)
  local given = call.flags
  local resources = inputs.to_map(read_assignments(call, given.resource), "resource")
  for name, value in pairs(resources) do
    resources[name] = value:find("^%d+$") and tonumber(value)
      or require("moonherd.pool.allocation.capacity").split(value)
  end
  return {
    filters = given.filter,
    cpus = given.cpus,
    cpu_frequency = given.cpu_frequency,
    memory = given.memory,
    disk = given.disk,
    os = given.os,
    resources = resources,
    owner = given.owner,
  }
end

---For these commands, flags such as --user become the settings of the pool's host.
---@param call moonherd.Call
---@return moonherd.PoolConnection
local function connection(call)
  local given = call.flags
  local config = call.runtime.config.config or {}
  local transport = config.transport or "ssh"
  local rest = tables.merge(config[transport])
  local variable = given.password_env and { _plugin = "env_var", var = given.password_env }
  local settings = {
    host = given.host,
    port = given.port,
    user = rest.user,
    password = variable or rest.password,
    private_key = given.private_key == "-" and "-" or rest["private-key"],
  }
  rest.user = nil
  rest.password = nil
  rest["private-key"] = nil
  if next(rest) or config.transport then
    settings.config = { transport = config.transport, [transport] = next(rest) and rest }
  end
  return settings
end

---@param call moonherd.Call
---@param changes moonherd.CheckedChanges
---@return boolean succeeded
local function report(call, changes)
  call:show(changes, call.runtime:is_noop() and {} or views.changes(changes))
  return not next(changes.unreachable or {})
end

local ONLY_FOR_TARGETS = { "limit", "where", "shard" }
local ONLY_FOR_A_NAME = { "host", "port", "password-env", "check" }

---@async
---@param call moonherd.Call
function M.add(call)
  local pool = call.herd.pool()
  local name = call.arguments.name
  local labels = inputs.to_map(read_assignments(call, call.flags.label), "label")
  if (name ~= nil) == ((call.flags.targets or call.flags.rerun) ~= nil) then
    call.refuse("Give either the name of a host, or --targets.")
  end
  for _, flag in ipairs(name and ONLY_FOR_TARGETS or ONLY_FOR_A_NAME) do
    if call.flags[flag:gsub("-", "_")] ~= nil then
      call.refuse("--%s has no effect with %s.", flag, name and "a host's name" or "--targets")
    end
  end
  if not name then
    return report(call, pool:add_targets(call:targets(), { labels = labels }))
  end
  local host = { name = name, connection = connection(call), labels = labels }
  return report(call, pool:add(host, { check = call.flags.check }))
end

---@async
---@param call moonherd.Call
function M.update(call)
  local opts = { check = call.flags.check }
  return report(call, call.herd.pool():update(call.arguments.name, connection(call), opts))
end

---@async
---@param call moonherd.Call
function M.remove(call)
  return report(call, call.herd.pool():remove(call.arguments.name))
end

---@async
---@param call moonherd.Call
function M.label(call)
  local assignments = read_assignments(call, call.arguments.label)
  for _, name in ipairs(call.flags.remove or {}) do
    table.insert(assignments, { name = name, value = false })
  end
  local labels = inputs.to_map(assignments, "label")
  return report(call, call.herd.pool():label(call.arguments.name, labels))
end

---@async
---@param call moonherd.Call
function M.apply(call)
  local opts = { checkpoint = call.flags.checkpoint, check = call.flags.check }
  return report(call, call.herd.pool():apply(call.arguments.file, opts))
end

---@async
---@param call moonherd.Call
function M.export(call)
  local document = call.herd.pool():export()
  call:disclose_secrets()
  if call.json then
    return call.json:value(document)
  end
  call.console.out:write(require("moonherd.core.yaml").encode(document))
end

---@async
---@param call moonherd.Call
function M.list(call)
  local opts = tables.merge(selection(call), { status = call.flags.status })
  local hosts, checkpoint = call.herd.pool():list(opts)
  call:show({ hosts = hosts, checkpoint = checkpoint }, views.list(hosts, checkpoint))
end

---@async
---@param call moonherd.Call
function M.show(call)
  local host = call.herd.pool():show(call.arguments.name)
  call:show(host, views.host(host))
end

---@async
---@param call moonherd.Call
function M.check(call)
  local unreachable = call.herd.pool():check(call.arguments.name)
  local rows = format.rows(unreachable)
  call:show({ unreachable = unreachable }, { { "Unreachable", rows[1] and rows or "None" } })
  return not rows[1]
end

---@async
---@param call moonherd.Call
function M.quarantine(call)
  call.herd.pool():quarantine(call.arguments.name, call.arguments.reason)
  M.show(call)
end

---@async
---@param call moonherd.Call
function M.restore(call)
  call.herd.pool():restore(call.arguments.name)
  M.show(call)
end

---@param call moonherd.Call
---@return moonherd.AllocateOpts
local function request(call)
  local opts = selection(call)
  for _, name in ipairs({ "count", "resize", "shareable", "placement", "ttl", "wait", "check" }) do
    opts[name] = call.flags[name]
  end
  return opts
end

---@async
---@param call moonherd.Call
function M.allocate(call)
  local lease = call.herd.pool():allocate(tables.merge(request(call), { keep = true }))
  call:show(lease, views.lease(lease))
end

---@async
---@param call moonherd.Call
function M.run(call)
  local pool = call.herd.pool()
  local owner = call.flags.owner
  if owner and pool:list({ owner = owner })[1] then
    call.refuse("'%s' already holds hosts, which this would release. Use another owner.", owner)
  end
  local lease <close> = pool:allocate(tables.merge({ ttl = RUN_TTL }, request(call)))
  return lease.skipped or require("moonherd.cli.commands.pool.run")(call, lease)
end

---@async
---@param call moonherd.Call
function M.renew(call)
  local renewed = call.herd.pool():renew(call.arguments.owner, { ttl = call.flags.ttl })
  call:show(renewed, call.runtime:is_noop() and {} or views.renewal(renewed))
end

---@async
---@param call moonherd.Call
function M.release(call)
  local pool = call.herd.pool()
  local owner = call.arguments.owner
  local names = pool:release(owner, { hosts = call.arguments.host, check = call.flags.check })
  local section = { "Released", table.concat(names, "\n") }
  if not names[1] then
    section = { "", ("Nothing to release: '%s' holds no such hosts"):format(owner) }
  end
  call:show(
    { released = json.array(names) },
    call.runtime:is_noop() and names[1] and {} or { section }
  )
end

return M
