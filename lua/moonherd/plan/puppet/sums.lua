---Finds the lambdas that, as in `$all + [$one]`, only add to their first parameter and give it back.
---Under `reduce` nothing else can see that value, so it may grow in place, and not be copied each turn.
local M = {}

local ADDS = { ["+"] = true, ["<<"] = true }

---@param node moonherd.Expression
---@param name string
---@return boolean
local function is_variable(node, name)
  return node.kind == "variable" and node.name == name
end

---@param node table
---@param name string
---@return integer count Of the places that could keep the variable's value. `$name[key]` cannot.
local function uses(node, name)
  local count = is_variable(node, name) and 1
    or node.kind == "index" and is_variable(node[1], name) and -1
    or 0
  for _, child in pairs(node) do
    count = count + (type(child) == "table" and uses(child, name) or 0)
  end
  return count
end

---Gathers the expressions that can give a body its value, and are the variable or add to it.
---@param node moonherd.Expression?
---@param name string
---@param found moonherd.Expression[]
local function gather_endings(node, name, found)
  if not node then
    return
  elseif node.kind == "statements" then
    gather_endings(node[#node], name, found)
  elseif node.kind == "if" then
    gather_endings(node[2], name, found)
    gather_endings(node[3], name, found)
  elseif is_variable(ADDS[node.operator] and node[1] or node, name) then
    found[#found + 1] = node
  end
end

---Sets `in_place` on the additions that allow it.
---@param lambda table As just parsed.
function M.mark(lambda)
  local first, endings = lambda.parameters[1], {}
  if first then
    gather_endings(lambda.body, first.name, endings)
    for _, ending in ipairs(uses(lambda, first.name) == #endings and endings or {}) do
      ending.in_place = true
    end
  end
end

return M
