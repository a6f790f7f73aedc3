local Runtime = require("moonherd.runtime")
local files = require("tests.support.files")
local loader = require("moonherd.executor.actions.task.loader")
local parameters = require("moonherd.executor.actions.task.parameters")
local sensitive = require("moonherd.secrets.sensitive")

local function runtime_with(tasks, more)
  local project = files.directory({ ["modules/app/tasks"] = tasks })
  local runtime, warnings = Runtime.new({ project = files.write_tree(project, more or {}) }), {}
  runtime.events:subscribe(function(event)
    warnings[#warnings + 1] = event.message
  end, { "log" })
  return runtime, warnings
end

local function failure(fn, ...)
  local ok, err = pcall(fn, ...)
  assert.is_false(ok)
  return err
end

describe("loading tasks", function()
  it("lists the public ones, and warns of those that are broken", function()
    local runtime, warnings = runtime_with({
      ["init.sh"] = "",
      ["init.json"] = '{"description": "First"}',
      ["init.md"] = "",
      ["init.sh~"] = "",
      bare = "",
      ["hidden.sh"] = "",
      ["hidden.json"] = '{"private": true}',
      ["broken.json"] = "{",
      ["Bad-Name.sh"] = "",
      ["sub/deep.sh"] = "",
    })
    local listed = require("moonherd.base.tables").filter(loader.list(runtime), function(task)
      return task.name:find("^app")
    end)
    assert.same({ { name = "app", description = "First" }, { name = "app::bare" } }, listed)
    assert.equal(1, #warnings)
    assert.matches("broken.json:1", warnings[1])
    assert.equal("app::hidden", loader.load(runtime, "app::hidden").name)
    assert.equal("app", loader.load(runtime, "app::init").name)
  end)

  it("reads metadata as editors save it", function()
    local text = '{"description": "repeated",\r\n"description": "x",\r\n"input_method": null}\r\n'
    for _, saved in ipairs({ text, "\u{FEFF}" .. text, "\xFF\xFE" .. text:gsub(".", "%0\0") }) do
      local runtime = runtime_with({ ["a.sh"] = "", ["a.json"] = saved })
      assert.same({ description = "x" }, loader.load(runtime, "app::a").metadata)
    end
    assert.same(
      {},
      loader.load(runtime_with({ ["a.sh"] = "", ["a.json"] = "\r\n" }), "app::a").metadata
    )
  end)

  it("suggests the nearest name", function()
    local runtime = runtime_with({ ["deploy.sh"] = "" })
    for _, name in ipairs({ "app::deplyo", "App::Deploy", "app:deploy", "apq::deploy" }) do
      local err = failure(loader.load, runtime, name)
      assert.equal("bolt/unknown-task", err.kind)
      assert.matches("Did you mean 'app::deploy'?", err.msg, 1, true)
    end
  end)

  it("warns once of a misspelt key", function()
    local metadata = '{"parameters": {"key": {"sensitve": true}}}'
    local runtime, warnings = runtime_with({ ["a.sh"] = "", ["a.json"] = metadata })
    loader.load(runtime, "app::a")
    loader.load(runtime, "app::a")
    assert.equal(1, #warnings)
    assert.matches("Did you mean 'sensitive'", warnings[1])
  end)

  for _, case in ipairs({
    { "no-implementation", "no file to run", { ["a.json"] = "{}" } },
    { "multiple-implementations", "a.py, a.sh", { ["a.sh"] = "", ["a.py"] = "" } },
    { "missing-implementation", "'b.sh'", '{"implementations": [{"name": "b.sh"}]}' },
    {
      "missing-implementation",
      "'../tasks/a.sh'",
      '{"implementations": [{"name": "../tasks/a.sh"}]}',
    },
    { "unparseable-metadata", "a.json:2", '{\n"a": ,}' },
    { "invalid-metadata", "JSON object", "[]" },
    { "invalid-metadata", "'input_method' must be one of", '{"input_method": "env"}' },
    { "invalid-metadata", "'supports_noop' must be true or false", '{"supports_noop": "false"}' },
    { "invalid-metadata", "parameter 'p' must be an object", '{"parameters": {"p": "String"}}' },
    { "invalid-metadata", "implementation 1 has no name", '{"implementations": [{}]}' },
  }) do
    local kind, said, tree = table.unpack(case)
    it(("refuses with %s: %s"):format(kind, said), function()
      local runtime =
        runtime_with(type(tree) == "table" and tree or { ["a.sh"] = "", ["a.json"] = tree })
      local err = failure(loader.load, runtime, "app::a")
      assert.equal("puppet.tasks/" .. kind, err.kind)
      assert.matches(said, err.msg, 1, true)
    end)
  end
end)

describe("a task's parameters", function()
  local runtime, task
  local null = require("moonherd.core.json").null

  setup(function()
    runtime = runtime_with({
      ["a.sh"] = "",
      ["a.json"] = [=[{"parameters": {
        "name": {"type": "String[1]"},
        "port": {"type": "App::Port", "default": 80},
        "loud": {"type": "Boolean", "default": false},
        "key": {"type": "Optional[Enum[a, b]]", "sensitive": true},
        "any": {}
      }}]=],
      ["typo.sh"] = "",
      ["typo.json"] = '{"parameters": {"p": {"type": "Strng"}}}',
    }, { ["modules/app/types/port.pp"] = "# A port.\ntype App::Port = Integer[1, 65535]\n" })
    task = loader.load(runtime, "app::a")
  end)

  it("get defaults where they are missing or null", function()
    local values = parameters.prepare(runtime, task, { name = "x", port = null, key = "a" })
    assert.is_true(sensitive.is(values.key))
    assert.same({ name = "x", port = 80, loud = false, key = "a" }, sensitive.reveal(values))
  end)

  it("have each mismatch named, but no secret", function()
    local given = { port = 0, key = "hush", nmae = 1, any = print }
    local msg = failure(parameters.prepare, runtime, task, given).msg
    assert.matches("^Task app::a:\n parameter 'any' ", msg)
    assert.matches("\n parameter 'key' expects an Optional%[Enum", msg)
    assert.matches("\n expects a value for parameter 'name'", msg)
    assert.matches("\n has no parameter named 'nmae'. Did you mean 'name'", msg)
    assert.matches("\n parameter 'port' expects ", msg)
    assert.not_matches("hush", msg)
  end)

  it("are read from the command line by their types", function()
    local texts = { name = "80", port = "80", any = "[1]" }
    assert.same({ name = "80", port = 80, any = { 1 } }, parameters.from_cli(runtime, task, texts))
  end)

  it("name the file that has a wrong type", function()
    local err = failure(parameters.prepare, runtime, loader.load(runtime, "app::typo"), {})
    assert.matches("typo.json: the type of 'p'", err.msg)
  end)
end)
