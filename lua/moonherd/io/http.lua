---HTTP requests that let the other fibers run.
local fiber = require("moonherd.fiber")

local M = { client = require("moonherd.core.http").client }

---Any status is a reply. Cancelling the caller abandons the request.
---@async
---@param client moonherd.HttpClient
---@param opts moonherd.HttpOpts
---@return moonherd.HttpReply? reply
---@return string? why
---@return moonherd.HttpCause? cause
function M.request(client, opts)
  local request <close> = client:request(opts)
  while true do
    local reply, why, cause = request:reply()
    if reply or why then
      return reply, why, cause
    end
    fiber.watch(request)
  end
end

return M
