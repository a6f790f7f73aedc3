local herd = require("moonherd")
local rules = require("moonherd.stdlib.support.rules")

---@param spec table
---@return string? mistake
local function check(spec)
  if rules.given(spec, "inline", "script", "scripts") ~= 1 then
    return "Must provide one of 'scripts', 'script' or 'inline' to remote-exec"
  end
end

---A stack keeps the text, so that `on_destroy` still runs once its files are gone.
---@param spec table
---@return table spec
local function with_texts(spec)
  local scripts = {}
  for i, name in ipairs(spec.scripts or { spec.script }) do
    scripts[i] = { name = name, text = (herd.read_source(name)) }
  end
  return spec.inline and spec or { scripts = scripts }
end

---@param want table
---@param spec table
---@return async fun(target: moonherd.Target, secret: boolean)
local function runner(want, spec)
  ---@async
  return function(target, secret)
    local result = target:remote_exec({
      inline = spec.inline,
      script = spec.script,
      scripts = spec.scripts,
      connect_timeout = want.connect_timeout,
      retry_delay = want.retry_delay,
    }, { env_vars = want.env_vars, sensitive = secret, catch_errors = true })
    if not result.ok then
      error(result.error)
    end
  end
end

local INLINE = "Optional[Variant[String, Array[String]]]"
local SCRIPT = "Optional[String[1]]"
local SCRIPTS = "Optional[Array[String[1]]]"
local SPEC = ("Struct[{inline => %s, script => %s, scripts => %s}]"):format(INLINE, SCRIPT, SCRIPTS)

return herd.resource({
  name = "remote_exec",
  undo = "on_destroy",
  properties = {
    inline = { type = INLINE, sensitive = true },
    script = SCRIPT,
    scripts = SCRIPTS,
    on_destroy = { type = ("Optional[%s]"):format(SPEC), sensitive = true },
    triggers = { type = "Optional[Data]", sensitive = true, replace = true },
    env_vars = { type = "Optional[Hash]", sensitive = true },
    connect_timeout = "Optional[Numeric[0]]",
    retry_delay = "Optional[Numeric[0]]",
  },
  watch = true,
  imperative = true,
  creation_only = true,

  check = function(want)
    local only_destroy = want.on_destroy and rules.given(want, "inline", "script", "scripts") == 0
    return not only_destroy and check(want) or want.on_destroy and check(want.on_destroy)
  end,

  prepare = function(want)
    for _, name in ipairs(want.scripts or { want.script }) do
      herd.read_source(name) -- So that a missing one fails before anything is changed.
    end
    want.on_destroy = want.on_destroy and with_texts(want.on_destroy)
  end,

  title = function(want)
    return want.script or want.scripts and table.concat(want.scripts, ", ") or "inline"
  end,

  diff = function(want)
    local runs = rules.given(want, "inline", "script", "scripts") > 0 and want.notified ~= false
    return runs and { run = { to = true } } or nil
  end,

  change = function(want)
    return runner(want, want)
  end,

  remove = function(want)
    return want.on_destroy and runner(want, want.on_destroy)
  end,
})
