---The actions that put something on targets.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local payloads = require("moonherd.executor.actions.transfer.payload")
local sensitive = require("moonherd.secrets.sensitive")
local transfer = require("moonherd.executor.actions.transfer")

local M = {}

---@class moonherd.UploadAction: moonherd.Action
---@field source string? The absolute path; `write_file` has none.
---@field content (string|moonherd.Sensitive)? What `write_file` writes.
---@field delivery moonherd.Delivery The caller closes its payload.

---@param runtime moonherd.Runtime
---@param source string
---@param destination string
---@param opts moonherd.TransferOpts
---@return moonherd.UploadAction
---@async
function M.of_path(runtime, source, destination, opts)
  local path = require("moonherd.executor.source").find(runtime, source)
  local made, payload = fiber.try(payloads.of_path, path, transfer.mode(opts))
  if not made then
    local msg = ("Could not read '%s' to upload it: %s"):format(path, payload.msg)
    errors.raise("bolt/file-error", msg, { path = path })
  end
  local last = source:match("([^/]*)/*$")
  local delivery = {
    payload = payload,
    destination = destination,
    name = (last == "." or last == "..") and "." or path:match("([^/]*)/*$"),
    owner = opts.owner,
    group = opts.group,
  }
  return {
    name = "upload",
    verb = "upload_file",
    object = path,
    description = ("file upload from %s to %s"):format(source, destination),
    source = path,
    delivery = delivery,
    ---@async
    perform = function(shell, target, job)
      local route = ("'%s' to '%s'"):format(path, transfer.address(target, destination))
      local send = transfer.for_shell(shell).send
      transfer.with_context("upload " .. route, "WRITE_ERROR", send, shell, delivery, job)
      return { value = { _output = "Uploaded " .. route } }
    end,
  }
end

---@param content string|moonherd.Sensitive
---@param destination string
---@param opts moonherd.TransferOpts
---@return moonherd.UploadAction
function M.of_content(content, destination, opts)
  local delivery = {
    payload = payloads.of_text(sensitive.reveal(content) --[[@as string]], transfer.mode(opts)),
    destination = destination,
    owner = opts.owner,
    group = opts.group,
    inherit = true,
    secret = sensitive.is(content) or opts.sensitive,
  }
  return {
    name = "upload",
    verb = "write_file",
    object = destination,
    description = "file write to " .. destination,
    content = content,
    delivery = delivery,
    ---@async
    perform = function(shell, target, job)
      local address = ("'%s'"):format(transfer.address(target, destination))
      local send = transfer.for_shell(shell).send
      transfer.with_context("write " .. address, "WRITE_ERROR", send, shell, delivery, job)
      return { value = { _output = "Wrote " .. address } }
    end,
  }
end

return M
