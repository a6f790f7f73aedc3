---A line typed at the terminal, without echo.
local support = require("moonherd.inventory.plugins.support")
local terminal = require("moonherd.io.terminal")

---@type moonherd.BuiltInPlugin
local M = { options = { message = support.TEXT }, secret = true }

---@async
function M.resolve_reference(runtime, arguments)
  return terminal.ask(runtime.events, support.need(arguments, "message"), { sensitive = true })
end

return M
