local herd = require("moonherd")

local sh = herd.sh

local COMMAND = "Variant[String[1], Array[Variant[String, Numeric], 1]]"
local OPTIONAL = { type = ("Optional[%s]"):format(COMMAND), sensitive = true }

---@param want table
---@param command string|any[]
---@return string script A subshell, in which a failing line ends nothing, as in any other command.
local function invocation(want, command)
  local exports = {}
  for name, value in pairs(want.env_vars or {}) do
    exports[#exports + 1] = sh("export %s; ", name .. "=" .. tostring(value))
  end
  return ("(set +e; %s%s%s)"):format(
    table.concat(exports),
    want.cwd and sh("cd %s || exit; ", want.cwd) or "",
    type(command) == "table" and sh("%s", command) or sh("eval %s", " " .. command)
  )
end

return herd.resource({
  name = "command",
  key = "command",
  properties = {
    command = { type = COMMAND, sensitive = true, replace = false },
    name = "Optional[String[1]]",
    creates = { type = "Optional[String[1]]", path = true },
    unless = OPTIONAL,
    only_if = OPTIONAL,
    on_destroy = OPTIONAL,
    cwd = { type = "Optional[String[1]]", path = true },
    env_vars = {
      type = "Optional[Hash[String, Variant[String, Numeric, Boolean]]]",
      sensitive = true,
    },
  },
  watch = true,
  imperative = true,

  check = function(want)
    for name in pairs(want.env_vars or {}) do
      if not name:find("^[%a_][%w_]*$") then
        return ("'%s' cannot be the name of an environment variable"):format(name)
      end
    end
  end,

  title = function(want)
    local command = want.command
    return want.name
      or type(command) == "table" and sh("%s", command[1] and command or { command })
      or command
  end,

  identity = function() end,

  probe = function(want)
    local done = {}
    done[#done + 1] = want.creates and sh("[ -e %s ]", want.creates)
    done[#done + 1] = want.unless and invocation(want, want.unless)
    done[#done + 1] = want.only_if and not want.absent and "! " .. invocation(want, want.only_if)
      or nil
    return done[1]
      and ("if { %s; } >/dev/null 2>&1; then echo done; else echo due; fi"):format(
        table.concat(done, " || ")
      )
  end,

  read = function(want, found)
    return { exists = found.text == "done" or want.absent == true and found.text == "" }
  end,

  diff = function(want, have)
    return not have.exists and want.notified ~= false and { run = { to = true } } or nil
  end,

  change = function(want)
    return invocation(want, want.command)
  end,

  remove = function(want)
    return want.on_destroy and invocation(want, want.on_destroy)
  end,
})
