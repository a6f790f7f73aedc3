---What an upload sends. It is made once, for all the targets.
local disk = require("moonherd.executor.transfer.disk")
local files = require("moonherd.base.files")
local uv = require("luv")

local M = {}

-- Up to here it is read at once, and travels inside its job. That also suits /proc, whose files
-- claim to be empty.
local SMALL = 64 << 10
local PERMISSIONS = tonumber("7777", 8)

---Either a file's content or a tree's tar archive. Closing it frees the open file.
---@class moonherd.Payload
---@field input string|moonherd.FileInput
---@field size integer
---@field mode integer? A file's.
---@field entries moonherd.TreeEntry[]? Only a tree has them.
local Payload = {}

function Payload:__close()
  if type(self.input) == "table" then
    uv.fs_close(self.input.fd)
  end
end

---@param content string
---@param mode integer?
---@return moonherd.Payload
function M.of_text(content, mode)
  return setmetatable({ input = content, size = #content, mode = mode }, Payload)
end

---@param fd integer
---@param payload table
---@return moonherd.Payload
local function of_open_file(fd, payload)
  payload.size = uv.fs_fstat(fd).size
  payload.input = { fd = fd, size = payload.size }
  return setmetatable(payload, Payload)
end

---@async
---@param directory string
---@param mode integer?
---@return moonherd.Payload
local function of_tree(directory, mode)
  local fd, path = uv.fs_mkstemp(files.join(uv.os_tmpdir(), "moonherd-XXXXXX"))
  disk.checked(fd, path)
  local packed, entries = pcall(disk.on_tree, "pack", directory, path, mode)
  uv.fs_unlink(path)
  if not packed then
    uv.fs_close(fd)
    error(entries)
  end
  local payload = of_open_file(fd, { entries = entries })
  if payload.size <= SMALL then
    payload.input = disk.checked(uv.fs_read(fd, payload.size, 0))
    uv.fs_close(fd)
  end
  return payload
end

---@async
---@param path string A file or a directory.
---@param mode integer? In place of the files' own.
---@return moonherd.Payload
function M.of_path(path, mode)
  local stat = disk.checked(uv.fs_stat(path))
  if stat.type == "directory" then
    return of_tree(path, mode)
  elseif stat.type ~= "file" then
    disk.fail("it is neither a file nor a directory")
  end
  mode = mode or stat.mode & PERMISSIONS
  if stat.size <= SMALL then
    return M.of_text(files.read(path), mode)
  end
  return of_open_file(disk.checked(uv.fs_open(path, "r", 0)), { mode = mode })
end

return M
