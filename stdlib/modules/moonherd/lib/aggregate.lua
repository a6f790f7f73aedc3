---What the aggregate plans do. They differ in what they keep of the targets that gave the same value.
local chosen_action = require("moonherd.stdlib.modules.moonherd.lib.chosen_action")
local herd = require("moonherd")

---@param value any
---@return string
local function as_key(value)
  if value == herd.null then
    return ""
  elseif type(value) == "string" then
    return value
  end
  return tostring(herd.json.encode(value)) -- A secret is its placeholder.
end

---@async
---@param params table The plan's.
---@param add fun(so_far: any, target: moonherd.Target): any
---@return table<string, table<string, any>> summary By key, and then by value.
return function(params, add)
  local summary = {}
  for _, result in ipairs(chosen_action.choose("aggregate", params).run(params.targets)) do
    for key, value in pairs(result.value) do
      local groups = summary[key] or {}
      local text = as_key(value)
      summary[key] = groups
      groups[text] = add(groups[text], result.target)
    end
  end
  return summary
end
