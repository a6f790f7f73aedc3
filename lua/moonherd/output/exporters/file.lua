---A file that a run is written to as it goes, which only its owner can read.
local Outlet = require("moonherd.io.outlet")
local files = require("moonherd.base.files")
local uv = require("luv")

local M = {}

---Raises if it cannot be opened. A failure to write disturbs no work, and is raised by `close`.
---@param path string
---@param opts { append: boolean? }? A file that is appended to keeps its mode.
---@return { write: fun(text: moonherd.Printable), close: async fun() }
function M.open(path, opts)
  local appends = opts and opts.append
  local fd, why = uv.fs_open(path, appends and "a" or "w", files.PRIVATE_FILE)
  if not fd then
    return files.fail("write", path, why)
  elseif not appends and assert(uv.fs_fstat(fd)).type == "file" then
    uv.fs_fchmod(fd, files.PRIVATE_FILE) -- It may have been there before.
  end
  local outlet = Outlet.of(fd) ---@type moonherd.Outlet?
  return {
    write = function(text)
      if outlet then
        outlet:write(text)
      end
    end,
    ---@async
    close = function()
      local closing = assert(outlet)
      outlet = nil
      closing:settle()
      local _, close_error = uv.fs_close(fd)
      local failure = closing.failure and closing.failure.why or close_error
      if failure then
        files.fail("write", path, failure)
      end
    end,
  }
end

return M
