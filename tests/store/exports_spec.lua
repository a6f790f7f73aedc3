local files = require("tests.support.files")
local postgres = require("tests.support.postgres")
local stacks = require("tests.support.stacks")
local std = require("moonherd.stdlib")
local uv = require("luv")

local failure = stacks.failure

local HOST = {
  name = "h1",
  connection = { password = "hunter2", config = { ssh = { ["sudo-password"] = "1234" } } },
}

after_each(function()
  stacks.close_all()
  uv.os_unsetenv("MOONHERD_STORE_PASSPHRASE")
  uv.os_unsetenv("MOONHERD_IMPORT_PASSPHRASE")
end)

---Gives the files that a store with secrets exports: its stack's and its pool's.
local function exports_of(place)
  local world = stacks.open(place)
  world.up(function(stack, params)
    stack:add("said", std.command("true", { env_vars = { TOKEN = params.token } }), { on = "a" })
    return { token = params.token }
  end, { params = { token = world.herd.sensitive("hunter3") } })
  world.pool:add({ HOST }, { check = false })
  local stack = world.herd.json.encode(world.stack:export())
  local pool = world.herd.yaml.encode((world.pool:export()))
  assert.is_nil((stack .. pool):find("hunter"))
  return files.write(world.root .. "/stack.json", stack), files.write(world.root .. "/pool", pool)
end

local function assert_restores(world, stack, pool)
  world.stack:import(stack)
  world.pool:apply(pool, { check = false })
  assert.equal("hunter3", world.stack:output().token:unwrap())
  local settings = world.pool:preview().targets[1].transport_config
  assert.equal("hunter2", settings.password:unwrap())
  assert.equal("1234", settings["sudo-password"]:unwrap())
end

postgres.on_both(describe, function(new_place)
  describe("an export #plain", function()
    it("restores its secrets in another store, even after a try with a typo", function()
      uv.os_setenv("MOONHERD_STORE_PASSPHRASE", "same")
      local stack, pool = exports_of(new_place())
      local world = stacks.open(new_place())
      uv.os_setenv("MOONHERD_STORE_PASSPHRASE", "smae")
      assert.equal("moonherd/store-key", failure(world.stack.import, world.stack, stack).kind)
      uv.os_setenv("MOONHERD_STORE_PASSPHRASE", "same")
      assert_restores(world, stack, pool)
    end)

    it("is read with the content of the key file that sealed it #long", function()
      local source = files.scratch() .. "/store.db"
      local stack, pool = exports_of(source)
      uv.os_setenv("MOONHERD_STORE_PASSPHRASE", "other")
      local world = stacks.open(new_place())
      assert.matches("IMPORT_PASSPHRASE", failure(world.pool.apply, world.pool, pool).msg)
      assert.equal(0, #world.pool:list())
      uv.os_setenv("MOONHERD_IMPORT_PASSPHRASE", files.read(source .. ".key"))
      assert_restores(world, stack, pool)
    end)
  end)
end)

describe("an export #plain", function()
  it("is read with a copy of its key file", function()
    local source = files.scratch() .. "/store.db"
    local stack, pool = exports_of(source)
    local place = files.scratch() .. "/store.db"
    files.write(place .. ".key", files.read(source .. ".key"))
    assert_restores(stacks.open(place), stack, pool)
  end)

  it("needs its passphrase only in another store, which may have a key of its own #long", function()
    local source = files.scratch() .. "/store.db"
    uv.os_setenv("MOONHERD_STORE_PASSPHRASE", "first")
    local stack, pool = exports_of(source)
    uv.os_unsetenv("MOONHERD_STORE_PASSPHRASE")
    assert.same({}, stacks.open(source).pool:apply(pool, { check = false }).changed)
    uv.os_setenv("MOONHERD_IMPORT_PASSPHRASE", "first")
    assert_restores(stacks.open(), stack, pool)
  end)
end)
