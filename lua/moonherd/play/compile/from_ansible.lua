---Refuses Ansible's keywords, with what to write in their place.
local errors = require("moonherd.base.errors")

local COMMAND = "make the command the step's first item"
local LOOP = "build the steps with a Lua loop, or return a list of resources from a function"
local RETRY = "write retry = { attempts = 3, delay = 1, done = function(outcome) ... end }"

local INSTEAD = {
  become = 'write run_as = "root"',
  become_user = "write run_as",
  command = COMMAND,
  delay = RETRY,
  environment = "write env_vars",
  hosts = "write targets",
  loop = LOOP,
  no_log = "write sensitive",
  retries = RETRY,
  shell = COMMAND,
  ["until"] = RETRY,
  vars = "use Lua's own variables",
  with_items = LOOP,
}

---@param path string
---@param spec table
return function(path, spec)
  for key in pairs(spec) do
    if INSTEAD[key] then
      errors.misuse("%s: '%s' is Ansible's word; %s", path, key, INSTEAD[key])
    end
  end
end
