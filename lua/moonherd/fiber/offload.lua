---Slow hashing, done on the thread pool so that the fibers go on.
local errors = require("moonherd.base.errors")
local thread = require("moonherd.fiber.thread")

local M = {}

---Reads in pieces, between which a cancelled thread stops.
---@param paths string[]
---@return string[] digests Of the files before the first that could not be read.
---@return string? why
local function hash_files(paths)
  local digests = {}
  for i, path in ipairs(paths) do
    local file <close>, why = io.open(path, "rb")
    if not file then
      return digests, why
    end
    local hasher = require("moonherd.core.hash").hasher()
    repeat
      local piece, read_error = file:read(1 << 16)
      if read_error then
        return digests, path .. ": " .. read_error
      end
      hasher:add(piece or "")
    until not piece
    digests[i] = hasher:finish()
  end
  return digests
end

---Raises `bolt/file-error` for a file that cannot be read.
---@async
---@param paths string[]
---@return string[] digests In hexadecimal.
function M.sha256_files(paths)
  local digests, why = thread.prepare(hash_files, paths)()
  if why then
    errors.raise("bolt/file-error", "Could not read " .. why, { path = paths[#digests + 1] })
  end
  return digests
end

---@async
---@param passphrase string
---@param salt string
---@param rounds integer
---@return string key 32 bytes, for `crypto.encrypt`.
function M.pbkdf2(passphrase, salt, rounds)
  return thread.prepare(function(...)
    return require("moonherd.core.crypto").pbkdf2(...)
  end, passphrase, salt, rounds)()
end

return M
