---Finds a container with Docker's or Podman's client, which answer alike.
local client = require("moonherd.transport.client")
local json = require("moonherd.core.json")
local tables = require("moonherd.base.tables")

local M = {}

---The clients take any start of an ID, so the name "db" could find a stranger.
local SHORT_ID = 12
local MISSING = "Could not find a container with name or ID matching '%s'"

---@param stderr string
---@return boolean none Whether no container has the name, though several IDs may start with it.
local function finds_none(stderr)
  return (
    stderr:find("no such container")
    or stderr:find("more than one result")
    or stderr:find("multiple ids")
  ) ~= nil
end

---@async
---@param target moonherd.Target
---@param program string[] The client, with its own options.
---@return string id
---@return string user
function M.find(target, program)
  local name = target.host or target.name
  local inspect = tables.extend(tables.merge(program), { "container", "inspect", "--", name })
  local stdout, why = client.output(inspect)
  if why and not finds_none(why:lower()) then
    client.fail(target, "%s", why)
  end
  local answer = stdout and json.decode(stdout)
  local found = type(answer) == "table" and answer[1] or nil
  if
    not found
    or found.Name:gsub("^/", "") ~= name and (#name < SHORT_ID or found.Id:sub(1, #name) ~= name)
  then
    return client.fail(target, MISSING, name)
  elseif found.State.Status ~= "running" then
    client.fail(target, "The container '%s' is not running: it is %s", name, found.State.Status)
  end
  local user = (found.Config.User or ""):match("^[^:]*")
  return found.Id, (user == "" or user == "0") and "root" or user
end

return M
