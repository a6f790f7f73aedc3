---A transaction in progress. What need not be answered at once travels with the next trip.
local fiber = require("moonherd.fiber")
local tables = require("moonherd.base.tables")

---@class moonherd.Transaction
---@field private session moonherd.Session?
---@field private queued moonherd.Statement[]
---@field private durable boolean
---@field private begun boolean?
local Transaction = {}
Transaction.__index = Transaction

---How long a cancellation waits to learn whether a commit took place.
local COMMIT_GRACE = 5

---@param session moonherd.Session
---@param begin moonherd.Statement[]
---@param durable boolean If not, a cancellation does not wait for its commit.
---@return moonherd.Transaction
function Transaction.new(session, begin, durable)
  return setmetatable({ session = session, queued = begin, durable = durable }, Transaction)
end

---Adds a statement to the next trip. It does not wait.
---@param ... any The SQL and its values.
function Transaction:queue(...)
  table.insert(self.queued, { ... })
end

---Runs what is queued and then the statements, in one trip.
---@async
---@param statements moonherd.Statement[]
---@return moonherd.Rows[] results One for each of `statements`.
function Transaction:batch(statements)
  local session = assert(self.session, "the transaction has ended")
  local batch = tables.extend(self.queued, statements)
  self.queued = {}
  self.begun = true
  local ok, results = pcall(session.run, session, batch)
  if not ok then
    session:close() -- So that a caller who swallows the error cannot commit the rest.
    error(results, 0)
  end
  return table.move(results, #batch - #statements + 1, #batch, 1, {})
end

---@async
---@param ... any The SQL and its values.
---@return moonherd.Rows
function Transaction:query(...)
  return self:batch({ { ... } })[1]
end

---@async
---@param last moonherd.Statement[] Run in the same trip.
---@return moonherd.Rows[] results Of `last`.
function Transaction:commit(last)
  fiber.check()
  ---@async
  local function send()
    return self:batch(tables.extend(tables.merge(last), { { "COMMIT" } }))
  end
  local results = self.durable and fiber.shield(send, COMMIT_GRACE) or send()
  results[#results] = nil
  self.begun = false
  return results
end

---@async
function Transaction:__close()
  local session = assert(self.session)
  self.session = nil
  -- Closing the session rolls back too, but perhaps only after the next transaction has begun to wait.
  if self.begun and not pcall(session.run, session, { { "ROLLBACK" } }) then
    session:close()
  end
  session:give_back()
end

return Transaction
