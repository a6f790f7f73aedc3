local files = require("tests.support.files")
local json = require("moonherd.core.json")
local process = require("tests.support.process")
local resources = require("tests.support.resources")

local dir, project

local function moonherd(...)
  return process.moonherd({ ... }, { cwd = project })
end

before_each(function()
  dir = files.directory({ conf = "a\nb\n" })
  project = files.directory({
    ["bolt-project.yaml"] = "name: spec\n",
    ["site/conf.in"] = "a\n<%= facts.kernel %>\27[2J\n",
    ["site/web.lua"] = ([[
      local std = require("moonherd.stdlib")
      return { std.file("%s/conf", { template = "conf.in" }), std.directory("%s") }]]):format(
      dir,
      dir
    ),
    ["tasks/careful.sh"] = '#!/bin/sh\necho "noop=$PT__noop"',
    ["tasks/careful.json"] = '{"supports_noop": true}',
    ["tasks/rash.sh"] = "#!/bin/sh\ntouch " .. dir .. "/task",
    ["site/plan.lua"] = ([[
      local herd, dir = require("moonherd"), %q
      return herd.plan({ run = function()
        local host = herd.get_target("localhost")
        host:apply(require("web"))
        return {
          noop = herd.is_noop(),
          careful = host:run_task("spec::careful").message,
          skipped = {
            host:run_command("touch " .. dir .. "/command").skipped,
            host:run_script("../tasks/rash.sh").skipped,
            host:run_task("spec::rash").skipped,
            host:upload_file("conf.in", dir .. "/upload").skipped,
            host:remote_exec({ inline = "touch " .. dir .. "/exec" }).skipped,
          },
        }
      end })]]):format(dir),
  })
end)

describe("moonherd apply", function()
  it("says that a dry run cannot vouch for a file behind a link that it would move", function()
    local top = files.directory({ ["v1/conf"] = "x" })
    assert(require("luv").fs_symlink("v1", top .. "/current"))
    files.write(
      top .. "/site.lua",
      ([[local std = require("moonherd.stdlib")
      return { std.link(%q, { to = "v2" }), std.file(%q, { content = "x" }) }]]):format(
        top .. "/current",
        top .. "/current/conf"
      )
    )
    local run = moonherd("apply", top .. "/site.lua", "-t", "localhost", "--noop")
    assert.matches("1 unchanged %(1 of which may depend on the changes above%)", run.stdout)
  end)

  it("shows the diff, and exits with 2 for a change only when asked", function()
    local run =
      moonherd("apply", "site/web.lua", "-t", "localhost", "--noop", "--detailed-exitcodes")
    assert.equal(2, run.status)
    assert.matches(
      "^Finished on localhost:\n  ~ file " .. dir:gsub("%p", "%%%0") .. "/conf\n",
      run.stdout
    )
    assert.matches(
      "\n       a\n      %-b\n      %+Linux[^\27\n]*\n  1 would change, 1 unchanged\n",
      run.stdout
    )
    assert.equal("a\nb\n", files.read(dir .. "/conf"))

    run = moonherd("apply", "site/web.lua", "-t", "localhost", "--format", "json")
    local items = json.decode(run.stdout).items
    assert.same(
      { 0, 1, "changed unchanged" },
      { run.status, #items, resources.statuses(items[1].value) }
    )
    assert.equal(
      0,
      moonherd("apply", "site/web.lua", "-t", "localhost", "--detailed-exitcodes").status
    )
  end)

  it("exits with 1 for a failure, whatever changed", function()
    files.write(
      project .. "/bad.lua",
      'local std = require("moonherd.stdlib") return { std.command("true"), std.command("false") }'
    )
    local run = moonherd("apply", "bad.lua", "-t", "localhost", "--detailed-exitcodes")
    assert.equal(1, run.status)
    assert.matches("1 changed, 1 failed", run.stdout)
  end)

  it("says what is wrong with its file", function()
    for text, message in pairs({
      ["local a = 1"] = "must return a list of resources",
      ['\r\nreturn { require("moonherd.stdlib").file("/a", { mod = "1" }) }'] = "bad.lua:2: file /a: unknown property 'mod'",
      ['\u{FEFF}return { require("moonherd.stdlib").fiel("/a") }'] = "bad.lua:1: .*no type 'fiel'",
    }) do
      files.write(project .. "/bad.lua", text)
      local run = moonherd("apply", "bad.lua", "-t", "localhost")
      assert.equal(1, run.status)
      assert.matches(message, run.stderr)
    end
  end)
end)

it("a whole plan under --noop shows its diffs and changes nothing", function()
  local before = resources.snapshot(dir)
  local run = moonherd("plan", "run", "site/plan.lua", "--noop", "--detailed-exitcodes")
  assert.equal(2, run.status, run.stderr)
  assert.equal(before, resources.snapshot(dir))
  assert.matches("\n      %-b\n", run.stdout)
  assert.same(
    { noop = true, careful = "noop=true\n", skipped = { true, true, true, true, true } },
    json.decode(run.stdout:match("\n({\n.*)"))
  )
  assert.equal(0, moonherd("plan", "run", "site/plan.lua").status)
  assert.same({ "command", "conf", "exec", "task", "upload" }, files.list(dir))
end)
