local herd = require("moonherd")
local library = require("moonherd.stdlib.support.library")

---@param name string
---@param verbs (string|false)[]
---@return string script
local function perform(name, verbs)
  local script = ""
  for _, verb in ipairs(verbs) do
    script = script .. (verb and herd.sh("service_do %s %s\n", verb, name) or "")
  end
  return script
end

-- A service counts as existing while it runs or starts at boot, so removing it stops both.
return herd.resource({
  name = "service",
  key = "name",
  properties = {
    name = "String[1]",
    running = "Optional[Boolean]",
    enabled = "Optional[Boolean]",
    reload = "Optional[Boolean]",
    restart = "Optional[Boolean]",
  },
  library = library("service"),
  watch = true,

  check = function(want)
    if not want.name:find("^[%w_][%w_.:@\\-]*$") then
      return "that cannot be the name of a service"
    elseif want.restart and (want.watch or want.running == false) then
      return "'restart' restarts it on every run, so it cannot go with 'watch' or running = false"
    end
    local acts = want.watch or want.restart or want.absent
    if want.running == nil and want.enabled == nil and not acts then
      return "say what it should be: running, enabled, or both"
    end
  end,

  identity = function(want)
    return "service:" .. want.name:gsub("%.service$", "")
  end,

  probe = function(want)
    return herd.sh("service_describe %s", want.name)
  end,

  read = function(want, found)
    local state, boot = found.text:match("^(%l+)\n(%l+)$")
    if not state and not want.absent and (want.running or want.enabled or want.restart) then
      error("there is no such service", 0)
    end
    local have =
      { running = state == "running", enabled = boot == "enabled", static = boot == "static" }
    have.exists = have.running or have.enabled
    return have
  end,

  diff = function(want, have)
    local changes = {}
    for name, settable in pairs({ running = true, enabled = not have.static }) do
      if settable and want[name] ~= nil and want[name] ~= have[name] then
        changes[name] = { from = have[name], to = want[name] }
      end
    end
    if (want.notified or want.restart) and have.running and not changes.running then
      changes[want.reload and "reload" or "restart"] = { to = true }
    end
    return changes
  end,

  change = function(want, _, changes)
    return perform(want.name, {
      changes.enabled ~= nil and (want.enabled and "enable" or "disable"),
      changes.running ~= nil and (want.running and "start" or "stop"),
      changes.reload ~= nil and "reload",
      changes.restart ~= nil and "restart",
    })
  end,

  remove = function(want, have)
    return perform(want.name, { have.running and "stop", have.enabled and "disable" })
  end,
})
