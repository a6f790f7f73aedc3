---Many pieces of shell text in one job, each with its own output and exit code.
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local jobs = require("moonherd.executor.job")
local system = require("moonherd.core.system")
local text = require("moonherd.base.text")

---@class moonherd.Piece
---@field exit_code integer? nil unless it has been seen to run and end.
---@field stdout string For a change, both channels.
---@field stderr string

---@class moonherd.Script
---@field mark string Random, so that no output can pass for it.
---@field input string? Only one change can have any.
---@field allowance integer Bytes of output that are expected beyond the job's own limit.
---@field private lines string[]
---@field private libraries table<string, true>
---@field private pieces moonherd.Piece[]
local Script = {}
Script.__index = Script

local SCRIPTS = require("moonherd.scripts")["resource/remote"]
local PRELUDE = SCRIPTS.script .. SCRIPTS.links

---@return moonherd.Script
function Script.new()
  local mark = system.token()
  local lines = { "herd_mark=" .. mark, PRELUDE }
  return setmetatable(
    { mark = mark, allowance = 0, lines = lines, libraries = {}, pieces = {} },
    Script
  )
end

---@param library string?
function Script:include(library)
  if library and not self.libraries[library] then
    self.libraries[library] = true
    table.insert(self.lines, library)
  end
end

---@private
---@param form string
---@param source string
---@return moonherd.Piece
function Script:add(form, source)
  local piece = { stdout = "", stderr = "" }
  table.insert(self.lines, form .. " " .. text.shell_quote(source))
  table.insert(self.pieces, piece)
  return piece
end

---@param source string
---@return moonherd.Piece piece Filled in by `run`.
function Script:probe(source)
  return self:add("herd_probe", source)
end

---After a change that fails, only probes run.
---@param source string
---@param input string?
---@return moonherd.Piece piece Filled in by `run`.
function Script:change(source, input)
  self.input = input or self.input
  return self:add(input and "herd_change" or "</dev/null herd_change", source)
end

---@return boolean
function Script:is_empty()
  return #self.pieces == 0
end

---@private
---@param output string
function Script:distribute(output)
  local mark = self.mark
  local position = 1
  for _, piece in ipairs(self.pieces) do
    local opening = output:find(mark, position, true)
    local closing = opening and output:find(mark, opening + #mark, true)
    piece.stdout = output:sub(position, opening and opening - 1)
    if not closing then
      return
    end
    local code, said = output:sub(opening + #mark, closing - 1):match("^ (%d+)\n(.*)")
    piece.exit_code = tonumber(code)
    piece.stderr = said or ""
    position = closing + #mark + 1
  end
end

---@async
---@param shell moonherd.Shell
---@param source string
---@param job moonherd.Job
---@return moonherd.Outcome
local function run_in(shell, source, job)
  if shell.kind ~= "posix" then
    errors.raise("moonherd/unsupported", "Resources need a POSIX shell on the target")
  end
  return shell:run(source, job)
end

---Fills in the pieces that ended, however the job does. It raises if that was not in good order.
---@async
---@param target moonherd.Target
---@param job moonherd.Job
function Script:run(target, job)
  if self:is_empty() then
    return
  end
  job = jobs.plain(job, { stdin = self.input, env = job.env, limit = job.limit + self.allowance })
  local executor = target.runtime.executor
  local source = table.concat(self.lines, "\n") .. "\n"
  local ok, outcome = xpcall(executor.using, errors.capture, executor, target, run_in, source, job)
  local output = ok and outcome.output or job.partial.output
  self:distribute(output and output:stdout() or "")
  if not ok then
    fiber.check()
    error(outcome)
  elseif outcome.error then
    error(outcome.error)
  elseif outcome.exit_code ~= 0 then
    local msg = ("The target's shell ended with exit code %d: %s"):format(
      outcome.exit_code,
      text.trim(outcome.output:stderr())
    )
    error(errors.new("moonherd/shell-failed", msg))
  end
end

return Script
