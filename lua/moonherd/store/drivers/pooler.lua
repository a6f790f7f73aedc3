---Refuses a pooler that passes the server's sessions from client to client. A lock belongs to a
---session, so two controllers would hold the same one. No pooler tells its mode, so this tries it.
local errors = require("moonherd.base.errors")

local M = {}

local WHICH = { "SELECT pg_backend_pid() AS pid" }
local ROUNDS = 3 -- Other clients of a busy pooler can make one round look right.

---Whether a pooler hands out its last used session or its least used, one of these tests shows it.
---@async
---@param first moonherd.Session
---@param second moonherd.Session
---@return boolean
local function has_own_session(first, second)
  local own = first:run({ WHICH })[1][1].pid
  for _ = 1, ROUNDS do
    if first:run({ WHICH })[1][1].pid ~= own then
      return false
    end
    local occupied = second:run({ { "BEGIN" }, WHICH })[2][1].pid
    local is_own = occupied ~= own and first:run({ WHICH })[1][1].pid == own
    second:run({ { "COMMIT" } })
    if not is_own then
      return false
    end
  end
  return true
end

---@async
---@param store moonherd.Store
function M.check(store)
  local first <close> = store.sessions:take()
  local second <close> = store.sessions:take()
  if not has_own_session(first, second) then
    local msg = "The store %s is behind a connection pooler in transaction mode, where locks do not "
      .. "hold. Use the pooler's session mode, or connect to the server itself"
    errors.raise("moonherd/store-error", msg:format(store.name))
  end
end

return M
