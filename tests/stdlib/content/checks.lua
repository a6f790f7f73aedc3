---What the specs of archives and checkouts share.
local assert = require("luassert")
local process = require("tests.support.process")
local resources = require("tests.support.resources")

local M = {}

---Gives a function that runs the command.
function M.run(...)
  local words = { ... }
  return function()
    process.check(words)
  end
end

function M.owner(path)
  return (process.check({ "stat", "-c", "%U:%G", path }):gsub("\n", ""))
end

---Applies twice. Only the first time may change something, and it must.
function M.converge(on, list)
  assert.is_true(resources.apply(on, list).changed)
  assert.is_false(resources.apply(on, list).changed)
end

return M
