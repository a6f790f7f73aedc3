---Instances with a pool, for specs. Their hosts are this machine, unless they say otherwise.
local files = require("tests.support.files")
local moonherd = require("moonherd")

local M = {}

local instances = {}

---Gives `{ herd, pool, events }`; `events` collects what is published, in lists by type.
function M.open(place, config)
  config = config or {}
  config.store, config.project = place, config.project or files.scratch()
  local herd = moonherd.new(config)
  local events = { log = {}, message = {}, pool_instance = {} }
  herd.subscribe(function(event)
    table.insert(events[event.type] or {}, event)
  end)
  table.insert(instances, herd)
  return { herd = herd, pool = herd.pool(), events = events }
end

function M.close_all()
  while instances[1] do
    table.remove(instances).close()
  end
end

---Definitions of h1, h2 and so on, one for each table of labels.
function M.hosts(...)
  local hosts = {}
  for i, labels in ipairs({ ... }) do
    hosts[i] =
      { name = "h" .. i, connection = { config = { transport = "local" } }, labels = labels }
  end
  return hosts
end

---The names of a lease's targets or of listed hosts, joined by spaces.
function M.names(source)
  local names = {}
  for i, item in ipairs(source.targets or source) do
    names[i] = item.name
  end
  return table.concat(names, " ")
end

---The error that the call raises.
function M.failure(fn, ...)
  local ok, err = pcall(fn, ...)
  return not ok and err or error("it did not fail", 2)
end

return M
