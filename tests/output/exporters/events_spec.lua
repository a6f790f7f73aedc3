local Project = require("tests.cli.project")
local docs = require("tests.support.docs")
local files = require("tests.support.files")
local json = require("moonherd.core.json")
local process = require("tests.support.process")
local sample = require("tests.output.sample")
local tables = require("moonherd.base.tables")

local COMMON = tables.set({ "type", "time", "parent", "play", "quiet" })

---For each type in the manual, whether each field must be there.
local function documented()
  local schema, table_text =
    {}, files.read(files.root .. "/docs/operate/runs.md"):match("| Type | Fields.*")
  for type, fields in table_text:gmatch("\n| `([%w_]+)` |([^|]*)") do
    schema[type] = {}
    for name, optional in fields:gmatch("`([%w_]+)(%??)`") do
      schema[type][name] = optional == ""
    end
  end
  return schema
end

describe("--events #plain", function()
  it("writes the documented fields, and no others", function()
    local project = sample("%s --list-tasks --events listed")
    project:sh("moonherd plan run p.lua -t web --stream --events run")
    project:sh("moonherd stack up site.lua --yes --serial 1 --events stack")
    local schema, unseen, open = documented(), documented(), {}
    for line in project:sh("cat run listed stack").stdout:gmatch("[^\n]+") do
      local event = assert(json.decode(line))
      local fields = assert(schema[event.type], line)
      for name in pairs(event) do
        assert(COMMON[name] or fields[name] ~= nil, name .. " in " .. line)
      end
      for name, required in pairs(fields) do
        assert(event[name] ~= nil or not required, name .. " is not in " .. line)
      end
      assert(not event.parent or open[event.parent], line)
      open[event.id or 0], unseen[event.type] = event.type:find("_start$"), nil
    end
    assert.same({ "prompt_finish", "prompt_start", "stack_violation" }, tables.sorted_keys(unseen))
  end)

  it("has each type of the source in the manual", function()
    local schema, count = documented(), 0
    local pattern = 'type = "(run|plan|step|node|play|pool|prompt|resource|stack)_[a-z_]+"'
    for type in process.check({ "grep", "-rhoE", pattern, files.root .. "/lua" }):gmatch('"(.-)"') do
      assert(schema[type], type)
      count = count + 1
    end
    assert.is_true(count > 15)
  end)

  it("stops before any host if the file cannot be opened, and after all if it fills up", function()
    local project = Project.new()
    local function run(path)
      local done = project:run({ "command", "run", "touch ran", "-t", "db", "--events", path })
      assert.equal(1, done.status)
      return done.stderr, files.exists(project.directory .. "/ran")
    end
    local said, ran = run("none/file")
    assert.is_true(said:find("Could not write .*none/file: no such file") and not ran)
    said, ran = run("/dev/full")
    assert.is_true(said:find("Could not write /dev/full") and ran)
  end)
end)

describe("--stats #plain", function()
  it("counts by action and transport", function()
    local _, run = sample("%s --stats")
    assert.matches("\napply +local +3 +0 +0 +[%d.]+s", run.stderr)
    assert.matches("\ncommand +local +7 +1 +0 ", run.stderr)
    assert.matches("\nwait_until_available +local +1 ", run.stderr)
  end)
end)

describe("docs/operate/runs.md #plain", function()
  it("has examples that work", function()
    docs.run("docs/operate/runs.md", { env = Project:environment() })
  end)
end)
