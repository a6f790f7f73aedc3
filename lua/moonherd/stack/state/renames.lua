---Follows a machine to its new name, so that what is on it is neither made again nor deleted.
local Hosts = require("moonherd.stack.state.hosts")
local Program = require("moonherd.stack.declare.program")
local entries = require("moonherd.stack.state.entry")
local fiber = require("moonherd.fiber")
local location = require("moonherd.inventory.target").location
local tables = require("moonherd.base.tables")

---@alias moonherd.TargetsByName table<string, moonherd.Target>

---@async
---@param inventory moonherd.Inventory
---@param program moonherd.StackProgram
---@return moonherd.TargetsByName
local function declared_targets(inventory, program)
  local declared = {}
  local seen = {}
  for _, declaration in ipairs(program.list) do
    local on = declaration.opts.on
    if on and not (seen[on] or Program.declaration_of(on)) then
      seen[on] = true
      for _, target in ipairs(inventory:lookup(on)) do
        declared[target.safe_name] = target
      end
    end
  end
  return declared
end

---@async
---@param inventory moonherd.Inventory
---@return moonherd.TargetsByName listed Without those that only a pattern named.
local function listed_targets(inventory)
  local listed = {}
  for name, target in pairs(inventory:load().targets) do
    listed[name] = target.memberships[1] and target
  end
  return listed
end

---@async
---@param targets moonherd.TargetsByName
---@param taken table<string, true> A name among these is the last choice for its machine.
---@return table<string, string> names By `entries.machine_key`.
local function by_machine(targets, taken)
  local names = {}
  for _, name in ipairs(tables.sorted_keys(targets)) do
    local target = targets[name]
    local key = entries.machine_key({ address = location(target), via = Hosts.via(target) })
    ---@cast key string
    if not names[key] or taken[names[key]] then
      names[key] = name
    end
  end
  return names
end

---@async
---@param target moonherd.Target
---@param entry moonherd.StackEntry
---@return boolean
local function is_at(target, entry)
  return location(target) == entry.address and (not entry.via or Hosts.via(target) == entry.via)
end

---@async
---@param hosts moonherd.StackHosts
---@param entry moonherd.StackEntry
---@return boolean is_reached As it is if the name is an address.
local function is_reached_by_own_name(hosts, entry)
  return (fiber.try(hosts.target, hosts, entry))
end

---Rewrites the entries whose host's name no longer means their machine, if another name does.
---The changes to the state are queued, not committed.
---@async
---@param session moonherd.StackSession
---@param program moonherd.StackProgram
return function(session, program)
  local inventory = session.runtime.inventory
  local hosts = session.hosts
  local declared = declared_targets(inventory, program)
  local listed = listed_targets(inventory)
  local taken = {}
  ---@async
  local strays = tables.filter(session.state:list(), function(entry)
    local target = declared[entry.host] or listed[entry.host]
    if entry.owner or target and is_at(target, entry) then
      taken[entry.host or ""] = true
      return false
    end
    return true
  end)
  if not strays[1] then
    return
  end
  local declared_names = by_machine(declared, taken)
  local listed_names = by_machine(listed, taken)
  for _, entry in ipairs(strays) do
    local machine = entries.machine_key(entry)
    local name = declared_names[machine]
    if not name and listed_names[machine] and not is_reached_by_own_name(hosts, entry) then
      name = listed_names[machine]
    end
    if name then
      hosts:address(declared[name] or listed[name])
      local former_name = entry.host
      entry.host = name
      if not session.limit:leaves_out(name) then
        hosts.former_names[entry.id] = former_name
        session.state:put(entry)
      end
    end
  end
end
