---A file that a run is written to as it goes, which only its owner can read.
local files = require("moonherd.base.files")
local terminal = require("moonherd.core.terminal")
local uv = require("luv")

local M = {}

---Raises if it cannot be opened. A failure to write disturbs no work, and is raised by `close`.
---@param path string
---@return { write: fun(text: string), close: fun() }
function M.open(path)
  local fd, why = uv.fs_open(path, "w", files.PRIVATE_FILE)
  if not fd then
    return files.fail("write", path, why)
  elseif assert(uv.fs_fstat(fd)).type == "file" then
    uv.fs_fchmod(fd, files.PRIVATE_FILE) -- It may have been there before.
  end
  return {
    write = function(text)
      why = why or select(2, terminal.write(fd, text))
    end,
    close = function()
      local _, close_error = uv.fs_close(fd)
      if why or close_error then
        files.fail("write", path, why or close_error)
      end
    end,
  }
end

return M
