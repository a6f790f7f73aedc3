---`pool run`: a command on the controller, for as long as which some hosts are leased.
local closer = require("moonherd.base.closer")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local files = require("moonherd.base.files")
local incomplete = require("moonherd.inventory.incomplete")
local json = require("moonherd.core.json")
local scopes = require("moonherd.fiber.scope")
local sensitive = require("moonherd.secrets.sensitive")
local stores = require("moonherd.store")
local tables = require("moonherd.base.tables")
local uv = require("luv")
local walk = require("moonherd.secrets.walk")

local SIGNALLED = 128
local GRACE_SECONDS = 10
-- Descriptor 3 closes when moonherd ends, even by kill -9. The command must not outlive its lease.
local WATCHED = [[
(trap '' INT TERM; read -r _ <&3; kill -TERM -$$ || kill -TERM $$) </dev/null >/dev/null 2>&1 &
exec "$@" 3<&-]]

---@async
---@param lease moonherd.Lease
---@param environment table<string, string> Gains a variable for each secret, so that no file holds one.
---@return string text
local function inventory_of(lease, environment)
  local count = 0
  local function refer_to_secret(value)
    if sensitive.is(value) then
      count = count + 1
      local name = "MOONHERD_SECRET_" .. count
      environment[name] = json.encode(sensitive.reveal(value))
      return { _plugin = "env_var", var = name, json = true }
    end
  end
  ---@async
  local entries = tables.map(lease.targets, function(target)
    return {
      name = target.name,
      config = { transport = target.transport, [target.transport] = target.transport_config },
      vars = incomplete.known(target.vars),
      facts = target.facts,
      features = json.array(tables.merge(target.features)),
    }
  end)
  return json.encode(walk.map({ targets = json.array(entries) }, refer_to_secret))
end

---Runs the command to its end. If that is cancelled, it and what it started are stopped first.
---@async
---@param argv string[]
---@param environment table<string, string>
---@return integer status
local function execute(argv, environment)
  local variables = tables.map(tables.sorted_keys(environment), function(name)
    return name .. "=" .. environment[name]
  end)
  local lifeline = assert(uv.pipe())
  local wake = fiber.waker()
  local status
  -- Only a member of our own session can use our terminal.
  local has_own_group = uv.guess_handle(0) ~= "tty"
  local child, pid = uv.spawn("/bin/sh", {
    args = tables.extend({ "-c", WATCHED, "moonherd" }, argv),
    env = variables,
    stdio = { 0, 1, 2, lifeline.read },
    detached = has_own_group,
  } --[[@as any]], function(code, signal)
    status = signal ~= 0 and SIGNALLED + signal or code
    wake()
  end)
  uv.fs_close(lifeline.read)
  if not child then
    uv.fs_close(lifeline.write)
    errors.raise("bolt/cli-error", ("Cannot run %s: %s"):format(argv[1], pid))
  end
  ---@async
  local function wait()
    while not status do
      fiber.suspend()
    end
  end
  ---@async
  local _ <close> = closer(function()
    uv.fs_close(lifeline.write)
    pcall(fiber.shield, wait, GRACE_SECONDS)
    if has_own_group or not status then
      uv.kill(has_own_group and -pid or pid --[[@as integer]], "sigkill")
    end
    child:close()
  end)
  wait()
  return status
end

---@async
---@param call moonherd.Call
---@param lease moonherd.Lease
---@return boolean succeeded
return function(call, lease)
  local runtime = call.runtime
  local environment = uv.os_environ()
  local descriptor, path = assert(uv.fs_mkstemp(files.join(uv.os_tmpdir(), "moonherd-XXXXXX")))
  uv.fs_close(descriptor)
  local _ <close> = closer(function()
    uv.fs_unlink(path)
  end)
  files.write(path, inventory_of(lease, environment), files.PRIVATE_FILE)
  local driver = stores.open(runtime).driver
  environment.BOLT_INVENTORY = nil
  environment.MOONHERD_INVENTORY = path
  environment.MOONHERD_LEASE = lease.owner
  environment.MOONHERD_HOSTS = table.concat(tables.pluck(lease.targets, "name"), ",")
  environment.MOONHERD_STORE = driver.path or sensitive.unwrap(driver.url)

  local scope <close> = scopes.enter()
  for _, target in ipairs(lease.targets) do
    target.guard(scope)
  end
  call.console:settle()
  call.exit_status = execute(call.arguments.command, environment)
  return call.exit_status == 0
end
