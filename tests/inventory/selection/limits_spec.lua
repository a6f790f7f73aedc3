local Project = require("tests.cli.project")
local docs = require("tests.support.docs")
local files = require("tests.support.files")
local std = require("moonherd.stdlib")
local support = require("tests.support.inventory")
local tables = require("moonherd.base.tables")

local names, refuses = support.names, support.refuses

local INVENTORY = [[
config: { transport: local }
groups:
  - { name: lb, targets: [lb1], vars: { role: lb } }
  - name: web
    vars: { role: web }
    targets:
      - { name: web1, uri: one.test, vars: { ip: 10.0.0.1 } }
      - { name: web2, uri: two.test, vars: { ip: 10.0.0.2 } }
      - { name: web3, uri: three.test, vars: { ip: 10.0.0.3 } }
]]
local PEERS = '<% for _, t in ipairs(herd.get_targets("web")) do %><%= t.name %> <% end %>'

local function open(config)
  return support.open({ ["inventory.yaml"] = INVENTORY, peers = PEERS, plain = "text" }, config)
end

describe("limits", function()
  after_each(support.reset)

  it("have working examples in the manual", function()
    docs.run("docs/hosts/targets.md", { cwd = files.directory({ ["bolt-project.yaml"] = "" }) })
  end)

  for title, config in pairs({
    limit = { limit = "lb1,web1" },
    where = { where = "vars.role=lb" },
    shard = { shard = "1/1000" },
  }) do
    it("change no content: " .. title, function()
      local herd, directory = open(config)
      local lb, path = herd.get_target("lb1"), directory .. "/made"
      local function peers()
        return names(herd, "web") .. " "
      end
      local function resources()
        return { std.file(path, { content = peers() }) }
      end
      for _, given in ipairs({
        std.file(path, { template = directory .. "/peers" }),
        std.file(path, { content = peers }),
        std.file(path, function()
          return { content = peers() }
        end),
        resources,
      }) do
        herd.apply(lb, given)
        assert.equal("web1 web2 web3 ", files.read(path))
        os.remove(path)
        herd.play({ targets = lb, gather_facts = false, tasks = { { given } } })
        assert.equal("web1 web2 web3 ", files.read(path))
        os.remove(path)
      end
      assert.equal("web1 web2 web3 ", herd.render({ text = PEERS }))
      assert.equal("web1 web2 web3", names(herd, herd.lookup_targets("web")))
      assert.not_equal("web1 web2 web3", names(herd, "web"))
    end)
  end

  it("leave the file of apply, and a YAML plan's lookup, whole", function()
    local project = Project.new({
      ["site.lua"] = [[local count = tostring(#require("moonherd").get_targets("web"))
        return { require("moonherd.stdlib").file(require("luv").cwd() .. "/made", { content = count }) }]],
      ["count.yaml"] = "steps: []\nreturn: |\n  [lookup_targets('web').size, get_targets('web').size]\n",
    })
    project:run({ "apply", "site.lua", "-t", "all", "--limit", "web1" })
    assert.equal("3", project:read("made"))
    assert.same({ 3, 1 }, (project:json({ "plan", "run", "count.yaml", "--limit", "web1" })))
  end)

  it("let nothing act outside the limit", function()
    local herd, directory = open({ limit = "lb" })
    local outside, touch = herd.lookup_targets("web")[1], "touch " .. directory .. "/ran"
    local msg = "web1 is outside the limit"
    refuses(msg, herd.run_command, touch, { "lb1", outside }, { catch_errors = true })
    refuses(msg, outside.run_command, outside, touch)
    refuses(msg, outside.start, outside, touch)
    refuses(msg, outside.job, outside, ("0"):rep(24))
    refuses(msg, herd.render, { text = '<% herd.facts("web") %>' })
    for _, play in ipairs({
      { targets = outside, tasks = { touch } },
      { targets = "lb", tasks = { { touch, delegate_to = "web1" } } },
    }) do
      assert.is_false((pcall(herd.play, play)))
    end
    herd.add_to_group("web", "lb")
    refuses(msg, herd.run_command, touch, herd.new_target({ name = "web1" }))
    assert.equal("lb1", names(herd, "lb"))
    assert.is_false(files.exists(directory .. "/ran"))
  end)

  it("refuse resources that an action on part of a pattern went into", function()
    local herd = open({ limit = "lb1,web1" })
    refuses("only 1 of 3", herd.render, { text = '<% herd.run_command("true", "web") %>' })
    local calls = 0
    local function step()
      calls = calls + 1
      return std.file("/tmp/never", { content = herd.run_command("true", "web").names[1] })
    end
    local recap = herd.play({ targets = "lb", tasks = { step }, catch_errors = true })
    assert.equal("moonherd/cut-list", recap.result_set[1].error.kind)
    assert.equal(1, calls)
  end)

  for title, config in pairs({ limit = { limit = "lb1,web1" }, where = { where = "name=*b1" } }) do
    it("show a function step all hosts, and let it act on the chosen ones: " .. title, function()
      local herd, directory, warnings = open(config)
      local web, reached
      local function step(target)
        web = herd.get_targets("web")
        herd.apply(target, std.file(directory .. "/made", { content = names(herd, "web") }))
        web[1]:run_command("true")
        refuses("web2 is outside the limit", web[2].run_command, web[2], "true")
        refuses("web2 is outside the limit", herd.run_command, "true", { "lb1", web[2] })
        reached = herd.run_command("true", web).names
      end
      herd.play({ targets = "lb", gather_facts = false, tasks = { step } })
      assert.equal("web1 web2 web3", files.read(directory .. "/made"))
      assert.same({ "web1" }, reached)
      assert.same({}, warnings)
      refuses("web3 is outside the limit", herd.run_command, "true", web[3])
    end)
  end

  it("let a step reach a host that it asks for by name, whatever the filter", function()
    local herd = open({ where = "vars.role=web" })
    local function step()
      local all = herd.get_targets("all")
      assert.is_true(herd.get_target("lb1"):run_command("true").ok)
      assert.equal(3, #herd.run_command("true", all))
    end
    assert.is_true(herd.play({ targets = "web1", gather_facts = false, tasks = { step } }).ok)
  end)

  local function each(convert)
    return function(herd)
      return tables.map(herd.get_targets("web"), convert)
    end
  end
  for title, make in pairs({
    Targets = function(herd)
      return herd.get_targets("web")
    end,
    names = each(tostring),
    addresses = each(function(target)
      return target.host
    end),
    ["a map by name"] = function(herd)
      return tables.set(each(tostring)(herd))
    end,
    ["a ResultSet"] = function(herd)
      return herd.run_command("true", "web")
    end,
  }) do
    for _, limit in ipairs({ "lb1,web1", "!web3" }) do
      it(("keep %s that %s has cut from a template"):format(title, limit), function()
        local herd = open({ limit = limit })
        local value, lb = make(herd), herd.get_target("lb1")
        refuses("the var 'x' is made from", herd.render, { text = "" }, { x = { y = value } }, lb)
        refuses("the var 'x' is made from", herd.render, { text = "" }, {}, lb:set_var("x", value))
      end)
    end
  end

  it("keep a list that is cut to nothing, or to the template's own host, from it", function()
    for _, limit in ipairs({ "lb1", "web1" }) do
      local herd = open({ limit = limit })
      local vars = { x = herd.get_targets("web") }
      refuses("'x' is made from", herd.render, { text = "" }, vars, herd.get_target(limit))
    end
  end)

  for title, read in pairs({
    ["a list"] = function(herd)
      return names(herd, "web")
    end,
    ["a ResultSet"] = function(herd)
      return #herd.run_command("true", "web")
    end,
    ["the Results in an error"] = function(herd)
      return pcall(herd.run_command, "false", "web")
    end,
    ["a play's recap"] = function(herd)
      return herd.play({ targets = "web", gather_facts = false, tasks = { "true" } }).names
    end,
    ["a play's hosts"] = function(herd)
      local function step(_, ctx)
        return #ctx.batch
      end
      herd.play({ targets = "web", gather_facts = false, tasks = { step } })
    end,
  }) do
    it("warn once if resources are applied after the plan has read " .. title, function()
      local herd, directory, warnings = open({ limit = "lb1,web1" })
      read(herd)
      assert.same({}, warnings)
      herd.apply("all", std.file(directory .. "/made", { content = "text" }))
      herd.apply("all", std.file(directory .. "/made", { template = directory .. "/plain" }))
      assert.equal(1, #warnings)
      assert.matches("has read a list of targets .* left out web2 and 1 more", warnings[1])
    end)
  end

  it("warn of a var that only some peers were given", function()
    local herd, _, warnings = open({ limit = "lb1,web1" })
    local text = '<% for _, t in ipairs(herd.get_targets("web")) do local _ = t.vars.up end %>'
    herd.run_command("true", "web")
    herd.render({ text = text })
    assert.same({}, warnings)
    herd.set_var("web1", "up", true)
    herd.render({ text = text })
    assert.matches("left out web2", warnings[1])
  end)

  it("refuse content from the facts of a peer that was left ungathered", function()
    local herd = open({ limit = "lb1,web1" })
    herd.add_facts("web2", { rack = "r2" })
    herd.play({ targets = "all", tasks = { "true" } })
    for _, code in ipairs({
      'herd.get_target("web2").facts.os',
      'pairs(herd.get_target("web2").facts)',
      'herd.get_targets("web", { where = "facts.os.name=*" })',
    }) do
      local text = ("<%% local _ = %s %%>"):format(code)
      refuses("of web2 was not gathered", herd.render, { text = text })
    end
    assert.equal("r2", herd.render({ text = '<%= herd.get_target("web2").facts.rack %>' }))
    assert.is_nil(herd.lookup_targets("web2")[1].facts.os)
  end)

  it("say nothing to a plan that only acts on patterns, or looks targets up", function()
    local herd, directory, warnings = open({ limit = "web1" })
    assert.is_true(herd.run_command("true", "web").ok)
    herd.apply("web", function(target)
      local vars = { listen = { target.host .. ":80", target.host }, literal = { "web1" } }
      vars.peers = herd.lookup_targets("web")
      return std.file(directory .. "/made", { template = directory .. "/plain", vars = vars })
    end)
    assert.same({}, warnings)
  end)

  it("say nothing of plays that never ask who their hosts are", function()
    local herd, directory, warnings = open({ limit = "web1" })
    local function step(target)
      return std.file(directory .. "/made", { content = target.name })
    end
    local recap = herd.play({ targets = "web", tasks = { step } })
    assert.is_true(herd.play({ targets = recap, tasks = { step } }).ok)
    assert.same({}, warnings)
  end)

  it("pass vars that no limit has cut", function()
    local herd = open({ limit = "lb1,web1" })
    herd.get_targets("all")
    local web1 = herd.get_targets("web")[1]
    local vars = { own = web1.name, ports = { 80 }, none = {}, literal = { "web1", "web2" } }
    vars.whole = herd.lookup_targets("web")
    vars.uncut = herd.get_targets("all", { where = "vars.role=lb" })
    assert.equal("3", herd.render({ text = "<%= #whole %>" }, vars, web1))
  end)

  it("refuse a name that is no host or group", function()
    local herd = open({ limit = "lb1,wweb2" })
    refuses("'wweb2' in the limit is no group, target or alias", herd.run_command, "true", "all")
    assert.equal("b", names(support.open({}, { limit = "b,localhost" }), "a,b"))
  end)

  it("refuse a blank limit", function()
    refuses("not blank", open, { limit = " " })
  end)
end)

describe("ranges as in clush and Slurm", function()
  after_each(support.reset)
  local NODES = "targets: ['node[1:12]', 'pad[08:11]', 'r[1:2]n[1:3]']"

  for pattern, expected in pairs({
    ["node[9-11]"] = "node9 node10 node11",
    ["node[1-2,7]"] = "node1 node2 node7",
    ["node[1-9/4]"] = "node1 node5 node9",
    ["NODE[11-99]"] = "node11 node12",
    ["pad[01-10]"] = "pad08 pad09 pad10",
    ["r[1-2]n[2,3]"] = "r1n2 r1n3 r2n2 r2n3",
    ["node[0-9][0-9]"] = "node10 node11 node12",
    ["node[0-1]*"] = "node1 node10 node11 node12",
    ["node[12]"] = "node1 node2",
    ["node*,!node[1-10]"] = "node11 node12",
    ["all,&node[12-20]"] = "node12",
    ["ssh://new[9-10]"] = "ssh://new9 ssh://new10",
  }) do
    it("take " .. pattern, function()
      assert.equal(expected, names(support.open(NODES), pattern))
    end)
  end

  for pattern, message in pairs({
    ["node[20-30]"] = "lists no target in the range",
    ["all,!pad[8-10]"] = "where the inventory has pad0",
    ["node[3-1]"] = "must run upwards",
    ["node[1-,3]"] = "numbers and spans",
    ["node[1-99999999]"] = "more than 1000000",
  }) do
    it("refuse " .. pattern, function()
      refuses(message, names, support.open(NODES), pattern)
    end)
  end

  it("serve as a limit, and name any host when there is no inventory", function()
    assert.equal("node9 node10", names(support.open(NODES, { limit = "node[9-10]" }), "all"))
    assert.equal("n08 n10", names(support.open({}), "n[08-10],!n[09-09]"))
  end)
end)
