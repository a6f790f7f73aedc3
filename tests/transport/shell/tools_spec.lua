local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local std = require("moonherd.stdlib")

local SMALL, LARGE = "small\n", ("a line of a large file\n"):rep(30000)
local TREE = { ["a/one"] = SMALL, two = ("2"):rep(3000), empty = "" }
local PADDING = ("# so that the job's line is a long one\n"):rep(40)

---The names in the manual's table of tools.
local function documented_tools()
  local section = files.read(files.root .. "/docs/hosts/transports.md"):match("\n## Tools(.-)\n## ")
  local tools = {}
  for cell in section:gmatch("\n| (`.-) |") do
    for name in cell:gmatch("`(%w+)`") do
      tools[#tools + 1] = name
    end
  end
  return tools
end

---Each does its work in the directory `here`, and asserts that it was done.
local WORK = {}

function WORK.commands(host)
  assert.equal("hi\n", host:run_command("echo hi").stdout)
  assert.equal("hi\n", host:run_command(PADDING .. "echo hi").stdout)
end

function WORK.terminal(host)
  local result = host:run_command('read line; echo "$line"', { tty = true, stdin = SMALL })
  assert.equal(SMALL, result.stdout)
end

function WORK.stopping(host)
  local opts = { output_limit = 100, catch_errors = true }
  local result = host:run_command("echo $$; while :; do echo more; done", opts)
  if result.error.kind ~= "moonherd/output-limit" then
    error(result.error)
  end
  assert.is_false(process.alive(tonumber(result.lines[1])))
end

function WORK.script(host)
  local script = files.write(files.scratch() .. "/script", "#!/bin/sh\n" .. PADDING .. "echo ran")
  assert.equal("ran\n", host:run_script(script).stdout)
end

function WORK.task(host)
  assert.equal(1, host:run_task("spec::echo", { n = 1 }).value.n)
end

function WORK.upload(host, here)
  files.write(here .. "/old", "old\n", "640")
  for name, content in pairs({ old = SMALL, large = LARGE }) do
    host:write_file(here .. "/" .. name, content)
    assert.is_true(content == files.read(here .. "/" .. name))
  end
  assert.equal("640\n", process.check({ "stat", "-c", "%a", here .. "/old" }))
end

function WORK.upload_tree(host, here)
  host:upload_file(files.directory(TREE), here .. "/tree")
  assert.same(TREE, files.read_tree(here .. "/tree"))
end

function WORK.download(host, here)
  assert.is_true(LARGE == host:read_file(files.write(here .. "/large", LARGE)))
end

function WORK.download_tree(host, here)
  files.write_tree(here, TREE)
  assert.same(TREE, files.read_tree(host:download_file(here, files.directory()).path))
end

function WORK.apply(host, here)
  files.write_tree(here, { edited = "first\n", stale = "stale\n", doomed = "" })
  host:apply({
    std.directory(here .. "/sub"),
    std.file(here .. "/sub/large", { content = LARGE }),
    std.file(here .. "/stale", { content = SMALL, mode = "0600" }),
    std.file(here .. "/doomed", { absent = true }),
    std.line(here .. "/edited", { line = "second" }),
    std.link(here .. "/link", { to = "stale" }),
  })
  assert.is_true(LARGE == files.read(here .. "/sub/large"))
  assert.equal(SMALL, files.read(here .. "/link"))
  assert.equal("600\n", process.check({ "stat", "-c", "%a", here .. "/stale" }))
  assert.equal("first\nsecond\n", files.read(here .. "/edited"))
  assert.is_false(files.exists(here .. "/doomed"))
end

function WORK.facts(host)
  local facts = host:run_task("facts").value
  assert.equal("Linux", facts.kernel)
  assert.not_equal("Linux", facts.os.name)
end

function WORK.long_job(host)
  assert.equal("hi\n", host:start("echo hi"):wait().stdout)
end

describe("a target #plain", function()
  local fleet, project, bin

  ---Gives the target only the documented tools. `changes` has a script, or false, for some.
  local function equip(changes)
    for _, name in ipairs(documented_tools()) do
      os.remove(bin .. "/" .. name)
      if changes[name] then
        files.write(bin .. "/" .. name, "#!/bin/sh\n" .. changes[name], "755")
      elseif changes[name] == nil then
        assert(require("luv").fs_symlink(needs.program(name), bin .. "/" .. name))
      end
    end
  end

  ---Gives the error of each work that failed. A wrong success raises.
  local function try_all()
    local herd, failures = fleet:herd({ user = "root" }, { project = project }), {}
    for name, work in pairs(WORK) do
      local here = files.shared_directory()
      local ok, err = pcall(herd.timeout, 60, function()
        work(herd.get_target("h1"), here)
      end)
      if not ok then
        assert(type(err) == "table" and err.kind, ("%s: %s"):format(name, err))
        failures[name] = herd.json.encode({ err.msg, err.details }):gsub("\\n", " ")
      end
    end
    herd.close()
    return failures
  end

  setup(function()
    bin = files.shared_directory()
    local keys = "AuthorizedKeysFile " .. "/home/ops/.ssh/authorized_keys"
    fleet = fleets.start({ hosts = 1, config = { "SetEnv PATH=" .. bin, keys } })
    project = fleet:project({ ["tasks/echo.sh"] = '#!/bin/sh\necho "{\\"n\\": $PT_n}"' })
  end)

  it("needs only the tools that the manual lists", function()
    equip({})
    assert.same({}, try_all())
  end)

  it("needs no head -c, with or without tar", function()
    local head = 'case $1 in -c*) echo "head: unknown option -- c" >&2; exit 1; esac\n'
      .. ('exec %s "$@"'):format(needs.program("head"))
    for _, changes in ipairs({ { head = head }, { head = head, tar = false }, { head = false } }) do
      equip(changes)
      assert.same({}, try_all())
    end
  end)

  for _, tool in ipairs(documented_tools()) do
    local tag = (tool == "cat" or tool == "head") and "" or " #long"
    for how, script in pairs({
      missing = false,
      broken = "echo ${0##*/}: no such option >&2; exit 1",
    }) do
      it(("whose %s is %s does without it, or names it%s"):format(tool, how, tag), function()
        for _, others in ipairs({ {}, { tar = false, head = false } }) do
          others[tool] = script
          equip(others)
          for name, failure in pairs(try_all()) do
            assert.matches("%f[%w]" .. tool .. "%f[%W]", failure, name)
          end
        end
      end)
    end
  end
end)
