---What an expression is, as far as can be told without calling anything in it.
local reference = require("moonherd.reference")
local tables = require("moonherd.base.tables")

local M = {}

---@class moonherd.Inferred
---@field value any
---@field class moonherd.Definition?
---@field member moonherd.Member?

---@param type string?
---@return moonherd.Definition?
local function class_in(type)
  return tables.find(reference.named_by(type or ""), function(it)
    return not it.type
  end)
end

---@async
---@param inferred moonherd.Inferred
---@param key any
---@return moonherd.Inferred
local function index(inferred, key)
  local member = reference.member(inferred.class, math.type(key) and "[integer]" or key)
  local _, value = pcall(function()
    return inferred.value ~= nil and inferred.value[key] or nil
  end)
  if not member and type(value) == "function" then -- Such as herd.json.encode, or a copy.
    member = select(2, reference.find_function(value))
  end
  local class = reference.class_of(value) or value == nil and member and class_in(member.type)
  return { value = value, class = class or nil, member = member }
end

---@async
---@param session moonherd.ReplSession
---@param expression string
---@return moonherd.Inferred
function M.resolve(session, expression)
  local name, rest = expression:match("^([%w_]*)(.*)")
  local inferred = index({ value = { [name] = session.scope:get(name) } }, name)
  while rest ~= "" do
    local part = rest:match("^[.:][%w_]+") or rest:match("^%b[]") or rest:match("^%b()") or rest
    if part:find("^%(") then
      local returned = inferred.member and inferred.member.returns and inferred.member.returns[1]
      inferred = { class = class_in(returned and returned.type) }
    else
      local key = part:match("^[.:](.*)") or part:match("^%[[\"'](.*).%]$")
      local item = not key
        and inferred.value == nil
        and not reference.member(inferred.class, "[integer]")
      inferred = item and inferred or index(inferred, key or tonumber(part:sub(2, -2)) or 1)
    end
    rest = rest:sub(#part + 1)
  end
  return inferred
end

return M
