---`plan new`. It overwrites nothing.
local catalog = require("moonherd.cli.catalog")
local files = require("moonherd.base.files")
local uv = require("luv")

local LUA_PLAN = [[
local herd = require("moonherd")

return herd.plan({
  description = "Say what this plan is for",
  parameters = {
    targets = { type = "TargetSpec", description = "The targets to run on" },
  },
  run = function(params)
    return herd.run_%s(%s, params.targets)
  end,
})
]]

local YAML_PLAN = [[
description: Say what this plan is for

parameters:
  targets:
    type: TargetSpec
    description: The targets to run on

steps:
  - name: outcome
    %s: %s
    targets: $targets

return: $outcome
]]

---@param call moonherd.Call
return function(call)
  local project = call.runtime.project
  local name = call.arguments.name
  local segments = {}
  for segment in (name .. "::"):gmatch("(.-)::") do
    if not segment:find(catalog.NAME) then
      call.refuse("'%s' cannot name a plan. Each part between '::' is %s.", name, catalog.NAME_RULE)
    end
    segments[#segments + 1] = segment
  end
  if not project.name then
    call.refuse("Plans are created in a project with a name. Run 'moonherd project init' first.")
  elseif segments[1] ~= project.name then
    call.refuse(
      "The name must start with the project's, as in '%s::%s'.",
      project.name,
      segments[#segments]
    )
  end
  local stem =
    files.join(project.directory, "plans", segments[2] and table.concat(segments, "/", 2) or "init")
  for _, extension in ipairs({ ".lua", ".yaml", ".pp" }) do
    if uv.fs_lstat(stem .. extension) then
      call.refuse("The plan '%s' exists already: %s", name, stem .. extension)
    end
  end
  local action = call.flags.script and "script" or "command"
  local object = call.flags.script or "uptime"
  local path = stem .. ".lua"
  local text = LUA_PLAN:format(action, ("%q"):format(object))
  if call.flags.yaml then
    path = stem .. ".yaml"
    text = YAML_PLAN:format(action, "'" .. object:gsub("'", "''") .. "'")
  end
  files.make_directories(files.dirname(path))
  files.write(path, text)
  call:show({ name = name, path = path }, {
    { "", ("Created the plan '%s' in %s"):format(name, path) },
    { "Next", ("moonherd plan run %s --targets localhost"):format(name) },
  })
end
