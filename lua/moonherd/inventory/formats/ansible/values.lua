---Finds the Jinja templates and the vault values in Ansible's variables. A variable that holds one,
---at any depth, becomes a deferred value, so its text as written can reach nobody.
local data = require("moonherd.project.data")
local errors = require("moonherd.base.errors")
local jinja = require("moonherd.inventory.formats.ansible.jinja")
local layers = require("moonherd.inventory.layers")
local sensitive = require("moonherd.secrets.sensitive")
local tables = require("moonherd.base.tables")

local M = {}

---@alias moonherd.AnsibleKind "template"|"vault"|"unsafe"

---Such an error ends in a host's Result, which shows only the message. So the place goes into that.
---@param err moonherd.Error
---@return any never
function M.raise(err)
  error(errors.new(err.kind, tostring(err)))
end

---@param sources moonherd.Sources
---@param container table
---@param key any
---@return moonherd.AnsibleKind? kind nil for any other value.
local function kind_of(sources, container, key)
  local value = container[key]
  local node = sources.has_tags and sources:find(container, key)
  local tag = node and node.tag
  if tag == "!unsafe" or tag == "!vault" then
    return tag:sub(2)
  elseif type(value) == "string" then
    return value:find("^%s*%$ANSIBLE_VAULT") and "vault" or value:find("{[{%%#]") and "template"
  elseif tables.is_plain(value) then -- How Ansible writes its tags in JSON.
    return value.__ansible_vault and "vault" or value.__ansible_unsafe and "unsafe"
  end
end

---A plugin reference is ours, so Ansible's rules end there.
---@param value any
---@return boolean
local function has_parts(value)
  return tables.is_plain(value) and not data.is_reference(value)
end

---@param sources moonherd.Sources
---@param container table
---@param key any
---@return boolean
local function needs_resolving(sources, container, key)
  if kind_of(sources, container, key) then
    return true
  elseif has_parts(container[key]) then
    for inner in pairs(container[key]) do
      if needs_resolving(sources, container[key], inner) then
        return true
      end
    end
  end
  return false
end

---The one place where a template or a vault value gets its meaning.
---@async
---@param kind moonherd.AnsibleKind
---@param value any
---@param target moonherd.Target
---@param evaluation moonherd.Evaluation?
---@return any resolved nil if it cannot be.
---@return string? why
local function resolve_one(kind, value, target, evaluation)
  if kind == "template" then
    return jinja.render(value, target, evaluation)
  elseif kind == "unsafe" then
    return type(value) == "table" and value.__ansible_unsafe or value
  end
  return nil, "is encrypted with Ansible Vault, which moonherd cannot read"
end

---@async
---@param written table
---@param variable string
---@param target moonherd.Target
---@param evaluation moonherd.Evaluation?
---@return any
local function resolve(written, variable, target, evaluation)
  local sources = target.inventory.sources
  ---@async
  local function visit(container, key)
    local value = container[key]
    local kind = kind_of(sources, container, key)
    if kind then
      local resolved, why = resolve_one(kind, value, target, evaluation)
      if why then
        if not sources:find(container, key) then -- INI has lines only for whole variables.
          container = written
          key = variable
        end
        local msg = ("The variable %s of %s %s."):format(variable, target, why)
        M.raise(sources:error(container, key, msg))
      end
      return resolved
    elseif not has_parts(value) then
      return layers.merge({ value }, target.inventory.open, 0)
    end
    ---@async
    return tables.convert(value, function(_, inner)
      return visit(value, inner)
    end)
  end
  return visit(written, variable)
end

---@param sources moonherd.Sources
---@param written table A map of variables.
---@param variable string
---@return any value As it is written, or else deferred.
function M.read(sources, written, variable)
  if not needs_resolving(sources, written, variable) then
    return written[variable]
  end
  ---@async
  return data.deferred(function(target, evaluation)
    return resolve(written, variable, target, evaluation)
  end)
end

---@param value any What `read` gave for a password.
---@return any secret
function M.conceal(value)
  if data.is_deferred(value) then
    ---@async
    return data.deferred(function(target, evaluation)
      return M.conceal(value.resolve(target, evaluation))
    end)
  elseif tables.is_plain(value) or data.is_absent(value) then
    return value
  end
  return sensitive.new(value)
end

return M
