---Busted's output handler. Lines that start with NUL are for tools/test.lua to count.
local busted = require("busted")
local needs = require("tests.support.needs")

local stdout, exit = io.stdout, os.exit

local function mark(word, name)
  stdout:write("\0", word, " ", (name or ""):match("[^\n]*"), "\n"):flush()
end

local function full_name(element)
  local names = {}
  while element and element.descriptor ~= "file" and element.descriptor ~= "suite" do
    table.insert(names, 1, element.name or element.descriptor)
    element = busted.parent(element)
  end
  return table.concat(names, " / ")
end

---Blocks whose set-up was skipped: their teardown has nothing to work on.
local abandoned = {}

local function on_skip(element, parent, reason)
  if element.descriptor ~= "it" and element.descriptor ~= "pending" and parent then
    abandoned[parent] = true
  end
  stdout:write(("  skipped %s: %s\n"):format(full_name(element), reason or "pending"))
  mark("skipped")
  return nil, true
end

local function on_failure(element, parent, message, trace)
  message = tostring(message)
  local reason = needs.reason(message)
  if reason then
    return on_skip(element, parent, reason)
  elseif element.descriptor == "it" or not abandoned[parent] then
    local traceback = trace and trace.traceback or ""
    stdout:write(("\n  FAILED %s\n%s%s\n"):format(full_name(element), message, traceback))
    mark("failed")
  end
  return nil, true
end

local function subscribe()
  busted.subscribe({ "test", "start" }, function(element)
    mark("running", full_name(element))
    return nil, true
  end)
  busted.subscribe({ "test", "end" }, function(element, parent, status)
    if status == "success" then
      mark("passed")
    elseif element.descriptor == "pending" then
      on_skip(element, parent)
    end
    return nil, true
  end)
  busted.subscribe({ "pending" }, on_skip)
  busted.subscribe({ "failure" }, on_failure)
  busted.subscribe({ "error" }, on_failure)
  -- Closing the state runs every finalizer, so what LeakSanitizer finds then is a real leak.
  busted.subscribe({ "exit" }, function()
    mark("complete")
    exit(0, true)
  end)
end

return function()
  return { subscribe = subscribe }
end
