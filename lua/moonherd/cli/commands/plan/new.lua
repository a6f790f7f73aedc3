---`project init` and `plan new`. Neither overwrites anything.
local files = require("moonherd.base.files")
local uv = require("luv")

local M = {}

local NAME = "^[a-z][a-z0-9_]*$"
local NAME_RULE = "a lower-case letter, followed by those, digits and underscores"

local INVENTORY = [[
# The hosts of this project. For example:
#
# groups:
#   - name: web
#     targets: [web1.example.com, web2.example.com]
# config:
#   ssh:
#     user: deploy
]]

local IGNORED = ".rerun.json*\n.moonherd/\nkeys/private_key.pkcs7.pem\n"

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
function M.project(call)
  local directory = files.absolute(call.flags.project or ".")
  local name, path =
    call.arguments.name or files.basename(directory), directory .. "/bolt-project.yaml"
  if uv.fs_lstat(path) then
    call.refuse("There is a project here already: %s", path)
  elseif not name:find(NAME) then
    call.refuse(
      "'%s' cannot name a project. Give 'moonherd project init' a name: %s.",
      name,
      NAME_RULE
    )
  end
  files.make_directories(directory)
  for file, text in pairs({ ["inventory.yaml"] = INVENTORY, [".gitignore"] = IGNORED }) do
    if not uv.fs_lstat(files.join(directory, file)) then
      files.write(files.join(directory, file), text)
    end
  end
  files.write(path, ("name: %q\n"):format(name))
  call:show({ name = name, path = directory }, {
    { "", ("Created the project '%s' in %s"):format(name, directory) },
    { "Next", ("Add hosts to inventory.yaml, then: moonherd plan new %s::deploy"):format(name) },
  })
end

---@param call moonherd.Call
function M.plan(call)
  local project, name, segments = call.runtime.project, call.arguments.name, {}
  for segment in (name .. "::"):gmatch("(.-)::") do
    if not segment:find(NAME) then
      call.refuse("'%s' cannot name a plan. Each part between '::' is %s.", name, NAME_RULE)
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
  local action, object = call.flags.script and "script" or "command", call.flags.script or "uptime"
  local path = stem .. (call.flags.yaml and ".yaml" or ".lua")
  files.make_directories(files.dirname(path))
  files.write(
    path,
    call.flags.yaml and YAML_PLAN:format(action, "'" .. object:gsub("'", "''") .. "'")
      or LUA_PLAN:format(action, ("%q"):format(object))
  )
  call:show({ name = name, path = path }, {
    { "", ("Created the plan '%s' in %s"):format(name, path) },
    { "Next", ("moonherd plan run %s --targets localhost"):format(name) },
  })
end

return M
