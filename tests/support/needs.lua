---Skips the running spec, or the block of a `setup`, where the machine lacks what it needs.
local uv = require("luv")

local M = {}

local PREFIX = "this spec needs "

---@param what string Completes "this spec needs ...".
function M.skip(what)
  error(PREFIX .. what, 0)
end

---The reason, if `message` came from `skip`.
function M.reason(message)
  return message:match(PREFIX .. "[^\n]*")
end

---Root, in the sandbox that throws its changes away.
function M.root()
  if uv.getuid() ~= 0 or not os.getenv("MOONHERD_SANDBOX") then
    M.skip("root, under ./dev")
  end
end

---@return string? path
function M.find_program(name)
  for directory in os.getenv("PATH"):gmatch("[^:]+") do
    local path = name:find("/") and name or directory .. "/" .. name
    if uv.fs_access(path, "X") then
      return path
    end
  end
end

---@return string path
function M.program(name)
  return M.find_program(name) or M.skip(name)
end

---A program of tools/provide. `./dev test` fetches those that a spec file names in this call.
---@param tool string
---@return string path
function M.provided(tool)
  for name, path in (os.getenv("MOONHERD_PROVIDED") or ""):gmatch("([^\n=]+)=([^\n]+)") do
    if name == tool then
      return path
    end
  end
  return M.skip(tool .. " from conda-forge")
end

---Whether this is the pass in which ssh, sshd and ssh-agent are those of OpenSSH 10.
M.IS_OPENSSH_10 = os.getenv("MOONHERD_OPENSSH") ~= nil

return M
