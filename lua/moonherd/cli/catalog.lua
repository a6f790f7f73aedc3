---What `task show` and `plan show` share.
local glob = require("moonherd.base.glob")
local json = require("moonherd.core.json")
local tables = require("moonherd.base.tables")

local M = {}

---@type moonherd.Flag
M.FILTER = { name = "filter", value = "TEXT", help = "List only the names that hold this text" }

---@param name string
---@param globs string[]?
---@return boolean
local function is_listed(name, globs)
  return not globs
    or tables.find(globs, function(pattern)
        return glob.matches(pattern, name)
      end)
      ~= nil
end

---@param call moonherd.Call
---@param noun "task"|"plan"
---@param items { name: string, description: string?, private: boolean? }[]
function M.list(call, noun, items)
  local rows, data = {}, json.array()
  for _, item in ipairs(items) do
    local listed = is_listed(item.name, call.runtime.project.settings[noun .. "s"])
    if listed and not item.private and item.name:find(call.flags.filter or "", 1, true) then
      rows[#rows + 1] = { item.name, (item.description or ""):match("^%s*([^\n]*)") }
      data[#data + 1] = { item.name, item.description or json.null }
    end
  end
  local path = json.array(tables.merge(call.runtime.modules.path))
  call:show({ [noun .. "s"] = data, modulepath = path }, {
    { noun == "task" and "Tasks" or "Plans", rows[1] and rows or "None" },
    { "Modulepath", table.concat(path, ":") },
    {
      "Additional information",
      ("Use 'moonherd %s show <name>' to see one's parameters."):format(noun),
    },
  })
end

---@class moonherd.Signature
---@field name string
---@field description string?
---@field command string How to run it, up to the parameters.
---@field parameters table<string, { type: string?, description: string?, default: any }>
---@field place moonherd.Section Where it comes from.

---@param call moonherd.Call
---@param data table
---@param it moonherd.Signature
function M.describe(call, data, it)
  if call.flags.filter then
    call.refuse("Give a name or --filter, not both.")
  end
  local usage, lines = { it.command }, {}
  for _, name in ipairs(tables.sorted_keys(it.parameters)) do
    local parameter = it.parameters[name]
    local type = parameter.type or "Any"
    local optional = parameter.default ~= nil or type:find("^Optional%[")
    usage[#usage + 1] = (optional and "[%s=<value>]" or "%s=<value>"):format(name)
    lines[#lines + 1] = (lines[1] and "\n" or "") .. name .. "  " .. type
    if parameter.description then
      lines[#lines + 1] = "  " .. parameter.description:gsub("%s+$", ""):gsub("\n", "\n  ")
    end
    lines[#lines + 1] = parameter.default ~= nil and "  Default: " .. json.encode(parameter.default)
      or nil
  end
  local sections =
    { { it.name, it.description or "No description" }, { "Usage", table.concat(usage, " ") } }
  sections[#sections + 1] = lines[1] and { "Parameters", table.concat(lines, "\n") } or nil
  sections[#sections + 1] = it.place
  call:show(data, sections)
end

return M
