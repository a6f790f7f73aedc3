local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local install = require("tests.support.install")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

local BUILD_SECONDS = 1200

local PLAN = [[
local herd = require("moonherd")
return herd.plan({ run = function()
  return herd.run_command("id -un", "h1")[1].text
end })
]]

---Runs sh text in a plain environment, where the checkout is an empty directory.
local function without_checkout(script, opts)
  local hide = 'mount -t tmpfs none "$0" && exec sh -ec "$1"'
  opts.clean_env, opts.env.HOME = true, os.getenv("HOME")
  return process.check({ "unshare", "--mount", "sh", "-c", hide, files.root, script }, opts)
end

---Loads every C module, so that one left out of the package or missing a library shows.
local function c_modules()
  local names = {}
  for _, file in ipairs(files.list(files.build .. "/lib/lua/5.4/moonherd/core")) do
    names[#names + 1] = ('require("moonherd.core.%s")'):format(file:match("[^.]+"))
  end
  return table.concat(names, "\n")
end

describe("an installed moonherd #plain", function()
  local fleet

  setup(function()
    fleet = fleets.start({ hosts = 1 })
  end)

  ---`paths` is sh text that lets stock Lua find the module.
  local function assert_works(prefix, paths)
    local program = [[
      require("luv")
      print(require("moonherd").run_command("id -un", "h1")[1].text)
    ]] .. c_modules()
    local project = fleet:project({ ["who.lua"] = PLAN, ["main.lua"] = program })
    local opts = { cwd = project, env = { PATH = prefix .. "/bin:/usr/bin:/bin" } }
    assert.equal('"ops"\n', without_checkout("moonherd plan run who.lua --format json", opts))
    assert.matches("facts", without_checkout("moonherd task show", opts))
    assert.matches(
      "Runs a command",
      without_checkout("echo :help run_command | moonherd repl", opts)
    )
    assert.equal("ops\n", without_checkout((paths or "") .. "\nlua5.4 main.lua", opts))
    assert.is_true(files.exists(prefix .. "/share/lua/5.4/moonherd/types/moonherd/transport.lua"))
  end

  local function lua_paths(prefix)
    local text = "export LUA_PATH='@/share/lua/5.4/?.lua;@/share/lua/5.4/?/init.lua;;' "
      .. "LUA_CPATH='@/lib/lua/5.4/?.so;;'"
    return (text:gsub("@", prefix))
  end

  ---Runs sh text in a fresh clone, which is then removed.
  local function in_clone(script, prefix)
    local clone = files.directory()
    local env = { PREFIX = prefix, XDG_CACHE_HOME = os.getenv("OUTER_CACHE_HOME") }
    env.LUA_PATH_5_4, env.LUA_CPATH_5_4, env.CMAKE_BUILD_PARALLEL_LEVEL = false, false, 2
    process.check({ "git", "config", "--global", "safe.directory", "*" })
    process.check({ "git", "clone", "--quiet", "file://" .. files.root, clone })
    process.check({ "sh", "-ec", script }, { cwd = clone, env = env, timeout = BUILD_SECONDS })
    process.check({ "rm", "-rf", clone })
  end

  it("works from cmake --install, after it is moved", function()
    local directory = files.directory()
    install(directory .. "/first")
    local prefix = directory .. "/moved here"
    assert(os.rename(directory .. "/first", prefix))
    assert_works(prefix, lua_paths(prefix))

    local share = files.read_tree(prefix .. "/share")
    assert.matches("%.TH ", share["man/man1/moonherd.1"])
    assert.matches("complete %-F", share["bash-completion/completions/moonherd"])
    assert.matches("^#compdef moonherd", share["zsh/site-functions/_moonherd"])
    assert.matches("complete %-c moonherd", share["fish/vendor_completions.d/moonherd.fish"])
  end)

  it("works from a clone of a git URL #long", function()
    local prefix = files.directory()
    in_clone('cmake -B out && cmake --build out && cmake --install out --prefix "$PREFIX"', prefix)
    assert_works(prefix, lua_paths(prefix))
  end)

  it("works from luarocks make #long", function()
    needs.program("luarocks")
    local prefix, luarocks = files.directory(), "luarocks --lua-version 5.4 --tree "
    in_clone(luarocks .. '"$PREFIX" make rockspec/moonherd-dev-1.rockspec', prefix)
    assert_works(prefix, ('eval "$(%s%s path)"'):format(luarocks, prefix))
  end)

  it("works from the Debian package #long", function()
    needs.program("dpkg")
    local directory = files.directory({ upper = {}, work = {} })
    local script = [[
      flock "$0" cpack --config "$0/CPackConfig.cmake" -B .
      mount -t overlay -o "lowerdir=/usr,upperdir=$PWD/upper,workdir=$PWD/work" overlay /usr
      dpkg --install moonherd_*.deb
    ]]
    process.check(
      { "sh", "-ec", script, files.build },
      { cwd = directory, timeout = BUILD_SECONDS }
    )
    assert_works("/usr")
  end)
end)
