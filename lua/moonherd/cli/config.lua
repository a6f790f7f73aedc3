---From flags to an instance's settings.
local files = require("moonherd.base.files")
local flags = require("moonherd.cli.flags")
local sensitive = require("moonherd.base.sensitive")
local tables = require("moonherd.base.tables")

local M = {}

local PROMPTS = { { "password", "Password" }, { "sudo-password", "Password for sudo" } }

---Sets the option for each transport that has it.
---@param config table
---@param name string
---@param value any
local function set_option(config, name, value)
  for _, transport in ipairs(require("moonherd.transport.options").transports_with(name)) do
    config[transport] = tables.merge(config[transport], { [name] = value })
  end
end

---@param call moonherd.Call
---@return moonherd.Config
function M.from_flags(call)
  local given = call.flags
  local config = { config = { transport = given.transport } }
  for _, flag in ipairs(flags.of(call.command)) do
    local value = given[flags.key(flag)]
    if value ~= nil and flag.config then
      config[flag.config] = value
    elseif value ~= nil and flag.transport then
      value = flag.complete == "files" and files.absolute(value) or value
      set_option(config.config, flag.name, flag.secret and sensitive.new(value) or value)
    end
  end
  -- Paths in flags start at the working directory, not at the project.
  for directory in (given.modulepath or ""):gmatch("[^:]+") do
    config.modulepath = tables.extend(config.modulepath or {}, { files.absolute(directory) })
  end
  return config
end

---Adds the passwords that have to be asked for.
---@async
---@param call moonherd.Call
function M.complete(call)
  for _, prompt in ipairs(PROMPTS) do
    local name, key = prompt[1], prompt[1]:gsub("-", "_")
    if call.flags[key .. "_prompt"] and call.flags[key] then
      call.refuse("Give --%s or --%s-prompt, not both.", name, name)
    elseif call.flags[key .. "_prompt"] then
      set_option(
        call.runtime.config.config,
        name,
        call.herd.prompt(prompt[2], { sensitive = true })
      )
    end
  end
end

return M
