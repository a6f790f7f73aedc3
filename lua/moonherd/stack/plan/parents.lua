---Directories that were made only to hold a declared thing. Each is an `implied` entry, which goes
---like any other once nothing of the stack's is in it, or passes to whoever comes to declare it.
local Ledger = require("moonherd.stack.plan.ledger")
local tables = require("moonherd.base.tables")

local M = {}

local NAME = "(parent)"

---@async
---@param session moonherd.StackSession
---@param held moonherd.StackEntry What they were made for.
---@param paths string[]
function M.add(session, held, paths)
  local ledger, state = session.ledger, session.state
  for _, path in ipairs(paths) do
    local entry = {
      name = NAME,
      type = "directory",
      title = "directory " .. path,
      identity = "path:" .. path,
      properties = { path = path },
      after = {},
      made = true,
      implied = true,
    }
    for _, field in ipairs({ "host", "address", "owner", "index", "run_as" }) do
      entry[field] = held[field]
    end
    local key = Ledger.key(entry.host, entry.identity)
    local node, known = ledger.declared[key], ledger.things[key]
    if node then
      node.inherits = true
    elseif not (known and state.entries[known.id]) then
      ledger.things[key] = entry
      state:put(entry)
    end
  end
end

---@param planner moonherd.Planner
---@param implied moonherd.StackEntry[]
---@param doomed table<moonherd.StackEntry, any>
---@return moonherd.StackEntry[] vacated Those that hold nothing that stays or is to come.
function M.vacated(planner, implied, doomed)
  if not implied[1] then
    return implied
  end
  local needed = {}
  for _, entry in ipairs(planner.ledger.entries) do
    if not (doomed[entry] or entry.implied) then
      Ledger.mark_above(needed, entry.host, entry.properties, true)
    end
  end
  for _, node in ipairs(planner.nodes) do
    Ledger.mark_above(needed, node.host, node.record and node.record.properties or node.known, true)
  end
  return tables.filter(implied, function(entry)
    return not needed[Ledger.key(entry.host, entry.identity)]
  end)
end

return M
