local Project = require("tests.cli.project")
local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

describe("listings", function()
  local project
  setup(function()
    project = Project.new({
      ["bolt-project.yaml"] = "name: shop\ntasks: ['shop::*']\n",
      ["plans/deploy.lua"] = Project.plan(""),
      ["tasks/login.sh"] = "#!/bin/sh",
      ["tasks/login.json"] = [[{"description": "Log in\u001b[2J", "parameters": {"user": {"type": "String"},
        "key": {"type": "String", "sensitive": true, "default": "hunter2"}}}]],
    })
  end)

  it("show the tasks that the project lists", function()
    assert.same({ { "shop::login", "Log in\27[2J" } }, project:json({ "task", "show" }).tasks)
    assert.matches(
      "Tasks\n  shop::login   Log in\\x1B[2J\n",
      project:run({ "task", "show" }).stdout,
      1,
      true
    )
  end)

  it("take only wildcards as special in the project's globs", function()
    local other = Project.new({
      ["bolt-project.yaml"] = "name: shop\ntasks: ['shop::[!b]*', 'shop::b-?', 'x[']\n",
      tasks = { ["a.sh"] = "#!/bin/sh", ["b.sh"] = "#!/bin/sh" },
    })
    local listed = other:json({ "task", "show" }).tasks
    assert.same({ 1, "shop::a" }, { #listed, listed[1][1] })
  end)

  it("call a plan's parameter sensitive also when it is optional", function()
    local plan = "parameters: { key: { type: 'Optional[Sensitive[String]]' } }\nsteps: []"
    local shown = Project.new({ ["p.yaml"] = plan }):json({ "plan", "show", "p.yaml" })
    assert.is_true(shown.parameters.key.sensitive)
  end)

  it("describe a task without its secret default", function()
    local text = project:run({ "task", "show", "shop::login" }).stdout
    assert.matches("shop::login --targets <targets> [key=<value>] user=<value>", text, 1, true)
    assert.not_matches(
      "hunter",
      text .. project:run({ "task", "show", "shop::login", "--format=json" }).stdout
    )
  end)

  it("show plans, and suggest one", function()
    assert.equal(1, #project:json({ "plan", "show", "--filter", "shop" }).plans)
    assert.equal(
      "Optional[TargetSpec]",
      project:json({ "plan", "show", "shop::deploy" }).parameters.targets.type
    )
    assert.matches(
      "Did you mean 'shop::deploy'",
      project:run({ "plan", "run", "shop::depoly" }).stderr
    )
  end)

  it("show targets and groups", function()
    local text = project:run({ "inventory", "show", "-t", "db,other" }).stdout
    assert.matches("^Targets\n  db1\n  other\n.*2 total, 1 from inventory, 1 adhoc", text)
    assert.same({ count = 3, groups = { "all", "db", "web" } }, (project:json({ "group", "show" })))
  end)

  it("show a target's detail without its password", function()
    local args =
      { "inventory", "show", "-t", "ssh://me:hunter2@h", "--detail", "--private-key", "key" }
    local shown = project:json(args)
    assert.same(shown.targets, shown.adhoc.targets)
    assert.equal(project.directory .. "/inventory.yaml", shown.inventory.default)
    local ssh = shown.targets[1].config.ssh
    assert.same({ "me", project.directory .. "/key" }, { ssh.user, ssh["private-key"] })
    local text = project:run(args).stdout
    assert.matches("password: .*redacted", text)
    assert.not_matches("hunter", text)
  end)
end)

describe("project init and plan new", function()
  it("make plans that run, and overwrite nothing", function()
    local cwd = files.directory({
      ["inventory.yaml"] = "targets: [localhost]",
      ["files/s.sh"] = "#!/bin/sh\necho hi",
    })
    local function run(...)
      return process.moonherd({ ... }, { cwd = cwd })
    end
    assert.equal(0, run("project", "init", "shop").status)
    assert.equal(1, run("project", "init", "other").status)
    for name, flag in pairs({ ["shop::a::b"] = "--trace", shop = "--yaml" }) do
      assert.equal(0, run("plan", "new", name, flag, "--script", "shop/s.sh").status)
      assert.matches("Finished on localhost:\n  hi\n", run("plan", "run", name, "-t", "all").stdout)
    end
    assert.matches("exists already", run("plan", "new", "shop").stderr)
    assert.matches("cannot name a plan", run("plan", "new", "shop::../x").stderr)
  end)
end)

describe("the man page", function()
  it("formats without a warning, and has every command", function()
    local page = process.moonherd({ "help", "--man" }).stdout
    local run = process.run(
      { needs.program("groff"), "-man", "-ww", "-Tascii", "-P-cbou" },
      { stdin = page }
    )
    assert.equal("", run.stderr)
    for _, command in ipairs(require("moonherd.cli.commands").all()) do
      assert.matches(command.title, run.stdout, 1, true)
    end
  end)
end)
