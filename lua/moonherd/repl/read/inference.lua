---What an expression is, as far as can be told without calling anything in it.
local reference = require("moonherd.reference")
local tables = require("moonherd.base.tables")

local M = {}

---@class moonherd.Guess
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
---@param guess moonherd.Guess
---@param key any
---@return moonherd.Guess
local function index(guess, key)
  local member = reference.member(guess.class, math.type(key) and "[integer]" or key)
  local _, value = pcall(function()
    return guess.value ~= nil and guess.value[key] or nil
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
---@return moonherd.Guess
function M.resolve(session, expression)
  local name, rest = expression:match("^([%w_]*)(.*)")
  local guess = index({ value = { [name] = session.scope:get(name) } }, name)
  while rest ~= "" do
    local part = rest:match("^[.:][%w_]+") or rest:match("^%b[]") or rest:match("^%b()") or rest
    if part:find("^%(") then
      local returned = guess.member and guess.member.returns and guess.member.returns[1]
      guess = { class = class_in(returned and returned.type) }
    else
      local key = part:match("^[.:](.*)") or part:match("^%[[\"'](.*).%]$")
      local item = not key and guess.value == nil and not reference.member(guess.class, "[integer]")
      guess = item and guess or index(guess, key or tonumber(part:sub(2, -2)) or 1)
    end
    rest = rest:sub(#part + 1)
  end
  return guess
end

return M
