---What an upload sends. It is made once for all the targets, and shared by uploads that overlap, as
---those of a play's hosts do.
local disk = require("moonherd.executor.actions.transfer.disk")
local fiber = require("moonherd.fiber")
local files = require("moonherd.base.files")
local system = require("moonherd.core.system")
local uv = require("luv")

local M = {}

-- Up to here it is read at once, and travels inside its job. That also suits /proc, whose files
-- claim to be empty.
local SMALL = 64 << 10
local PERMISSIONS = tonumber("7777", 8)

---A FileInput, and how many payloads with it have yet to be closed.
---@alias moonherd.SharedInput { fd: integer, size: integer, users: integer }

---Either a file's content or a tree's tar archive. Closing it frees the open file.
---@class moonherd.Payload
---@field input string|moonherd.SharedInput
---@field size integer
---@field mode integer? A file's.
---@field entries moonherd.TreeEntry[]? Only a tree has them.
local Payload = {}

function Payload:__close()
  local input = self.input
  if type(input) == "table" then
    input.users = input.users - 1
    if input.users == 0 then
      uv.fs_close(input.fd)
    end
  end
end

---@param input string|moonherd.SharedInput|nil
---@return boolean shared False if there is none, or it has been closed.
local function share(input)
  if type(input) == "table" and input.users > 0 then
    input.users = input.users + 1
    return true
  end
  return type(input) == "string"
end

---@param content string
---@param mode integer?
---@return moonherd.Payload
function M.of_text(content, mode)
  return setmetatable({ input = content, size = #content, mode = mode }, Payload)
end

---@param fd integer
---@return moonherd.SharedInput
local function input_of(fd)
  system.raise_file_limit(2 * fd) -- Each of a play's hosts may have a file of its own.
  return { fd = fd, size = uv.fs_fstat(fd).size, users = 1 }
end

---@async
---@param directory string
---@param mode integer?
---@return moonherd.Payload
local function pack(directory, mode)
  local fd, path = uv.fs_mkstemp(files.join(uv.os_tmpdir(), "moonherd-XXXXXX"))
  disk.checked(fd, path)
  local packed, entries = pcall(disk.on_tree, "pack", directory, path, mode)
  uv.fs_unlink(path)
  if not packed then
    uv.fs_close(fd)
    error(entries)
  end
  local input = input_of(fd)
  local payload = setmetatable({ input = input, size = input.size, entries = entries }, Payload)
  if payload.size <= SMALL then
    payload.input = disk.checked(uv.fs_read(fd, payload.size, 0))
    uv.fs_close(fd)
  end
  return payload
end

---@type table<string, { turn: moonherd.Limit, begun: integer, payload: moonherd.Payload? }>
local packings = setmetatable({}, { __mode = "v" })

---A tree may have changed at any time before this call, so only an archive begun after it will do.
---@async
---@param directory string
---@param mode integer?
---@return moonherd.Payload
local function of_tree(directory, mode)
  local key = ("%s %s"):format(mode, directory)
  local packing = packings[key] or { turn = fiber.limit(1), begun = 0 }
  packings[key] = packing
  local begun_before = packing.begun
  local _ <close> = packing.turn:acquire()
  if packing.begun == begun_before or not share(packing.payload and packing.payload.input) then
    packing.begun = packing.begun + 1
    packing.payload = nil
    packing.payload = pack(directory, mode)
  end
  return packing.payload
end

---@type table<string, moonherd.SharedInput>
local open_files = setmetatable({}, { __mode = "v" })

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
  local key = ("%d %d %d"):format(stat.dev, stat.ino, stat.size)
  local input = open_files[key]
  if not share(input) then
    input = input_of(disk.checked(uv.fs_open(path, "r", 0)))
    open_files[key] = input
  end
  return setmetatable({ input = input, size = input.size, mode = mode }, Payload)
end

return M
