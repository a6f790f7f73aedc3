local errors = require("moonherd.base.errors")
local pattern = require("moonherd.inventory.selection.pattern")
local random = require("tests.support.random")
local support = require("tests.support.inventory")

local names, refuses = support.names, support.refuses

local INVENTORY = [[
vars: {site: top}
groups:
  - name: web
    vars: {role: web, live: yes, build: 1.10}
    targets:
      - {uri: web01, alias: front, facts: {cpus: 2, os: {name: Debian}}}
      - {uri: web02, facts: {cpus: 16, os: {name: RedHat}}}
      - web03
  - {name: prod, targets: [web01, web02, db1]}
  - {name: frozen, targets: [web02]}
]]

describe("choosing targets", function()
  local herd

  before_each(function()
    herd = support.open(INVENTORY)
  end)
  after_each(support.reset)

  for spec, expected in pairs({
    ["web,&prod,!frozen"] = "web01",
    ["!frozen &prod web"] = "web01",
    ["db1, front\r\nprod"] = "db1 web01 web02",
    ["\u{FEFF}web[01:03:2]"] = "web01 web03",
    ["r[a:b]n[9:10]"] = "ran9 ran10 rbn9 rbn10",
    ["all,!web[01:02]"] = "web03 db1",
    ["WEB0?"] = "web01 web02 web03",
    ["web0[!1-2],fr*t"] = "web03 web01",
    ["fro[z]*"] = "web02",
    ["{db1,web03},x"] = "db1 web03 x",
    ["x1,x2,y,!x*"] = "y",
    ["[::1]:22,ssh://[fe80::1]"] = "[::1]:22 ssh://[fe80::1]",
    ["u:p[1:2]*@h"] = "u@h",
    ["web4,bastion,ssh://wbe"] = "web4 bastion ssh://wbe",
    [""] = "",
  }) do
    it(("reads %q"):format(spec), function()
      assert.equal(expected, names(herd, spec))
    end)
  end

  for spec, expected in pairs({
    ["web,!frozn"] = "'frozn' after '!' is no group, target or alias. Did you mean 'frozen'?",
    ["web,&staging"] = "'staging' after '&'",
    ["web,!web[03:04]"] = "'web04' after '!'",
    ["web,! frozen"] = "'' after '!'",
    ["web,!z*"] = "Found 0 targets matching wildcard pattern z*",
    [",!frozen"] = "write all,!frozen",
    ["wbe"] = "Did you mean 'web'? For a host of that name, write ssh://wbe",
    ["Prod"] = "Did you mean 'prod'?",
    ["web[03:01]"] = "must run upwards",
    ["web[01:100]"] = "as wide",
    ["w[1:9999][1:9999]"] = "more than 1000000 names",
    ["h:70000"] = "the port must be",
  }) do
    it("refuses " .. spec, function()
      refuses(expected, herd.get_targets, spec)
    end)
  end

  it("takes Targets, lists and whatever has targets", function()
    local web = herd.get_targets("web")
    assert.equal(
      "web03 web01 db1",
      names(herd, { web[3], { targets = web }, { "db1", "!frozen" } })
    )
    refuses("targets must be", herd.get_targets, { 5 })
    refuses("'web' refers to 3 targets", herd.get_target, "web")
  end)

  it("takes an SSH alias that is one letter from a group", function()
    local home = { [".ssh/config"] = "Include more\nHost w*\n", [".ssh/more"] = "Host prox webs\n" }
    support.setenv("HOME", require("tests.support.files").directory(home))
    assert.equal("webs prox", names(herd, "webs,prox"))
    refuses("Did you mean 'web'?", herd.get_targets, "wbe")
  end)

  it("spells out ranges in an inventory too", function()
    local ranged = support.open("groups: [{name: g, targets: ['n[08:10].x', 'ssh://[::1]:22']}]")
    assert.equal("n08.x n09.x n10.x ssh://[::1]:22", names(ranged, "g"))
    refuses(
      "yaml:1: Invalid target 'n[2:1]'",
      support.open("targets: ['n[2:1]']").get_targets,
      "all"
    )
  end)

  it("gives a host that is not listed the top-level data, but keeps it out of all", function()
    assert.equal("top", herd.get_target("other").vars.site)
    assert.equal("web01 web02 web03 db1", names(herd, "all"))
  end)

  it("has a hint for a name that turns out not to resolve", function()
    local target = herd.get_target("frzoenn")
    assert.equal(" Did you mean 'frozen'?", target.inventory:hint(target))
    assert.equal("", target.inventory:hint(herd.get_target("web01")))
  end)

  it("filters on vars and facts; what a target lacks never matches", function()
    for where, expected in pairs({
      ["vars.role=web, facts.cpus>=4"] = "web02",
      ["facts.os.name!=deb*"] = "web02",
      ["facts.os.nmae!=Debian"] = "",
      ["facts.os!=Debian"] = "",
      ["vars.live!=yes"] = "",
      ["vars.build!=1.10"] = "",
      ["vars.role!='a=b'"] = "web01 web02 web03",
      ["features!=gpu,groups=frozen"] = "web02",
      ["groups=prod,groups!=web"] = "db1",
      [{ ["facts.cpus"] = 2 }] = "web01",
      [function(target)
        return not target.vars.role
      end] = "db1",
    }) do
      assert.equal(expected, names(herd, "all", { where = where }))
    end
    refuses("must start with one of", herd.get_targets, "all", { where = "role=web" })
    refuses("is not like", herd.get_targets, "all", { where = "facts.cpus>many" })
  end)

  it("refuses a != that would leave nothing out by mistake", function()
    for _, value in ipairs({ "", "=db", "db|web", "db and vars.site=top", "web[01:02]" }) do
      refuses("needs one value", herd.get_targets, "all", { where = "vars.role!=" .. value })
    end
    refuses("Did you mean 'frozen'", herd.get_targets, "all", { where = "groups!=frozn" })
  end)

  it("takes no targets from what a host printed", function()
    local result = herd.result(herd.get_target("db1"), { targets = "all" })
    refuses("targets must be", herd.get_targets, result)
    assert.equal("db1", names(herd, herd.result_set({ result })))
  end)

  it("keeps patterns within the limit, as groups change", function()
    local limited, _, warnings = support.open(INVENTORY, { limit = "prod,!frozen" })
    assert.equal("web01", names(limited, "web,other"))
    assert.equal("", names(limited, "web03"))
    assert.matches("leaves out web03", warnings[1])
    refuses("web03 is outside the limit", limited.get_target, "web03")
    limited.add_to_group(limited.new_target("late"), "prod")
    assert.equal("late web01 db1", names(limited, "all"))
    assert.equal("web01 web03 x", names(support.open(INVENTORY, { limit = "!frozen" }), "web,x"))
  end)

  it("puts each target in exactly one shard, whatever else is chosen", function()
    local shards = {}
    for index = 1, 4 do
      local shard = support.open({}, { shard = index .. "/4" })
      local chosen = shard.get_targets("node[1:400]")
      assert.is_true(#chosen > 60 and #chosen < 140)
      assert.equal(chosen[9].name, names(shard, chosen[9].name))
      for _, target in ipairs(chosen) do
        assert.is_nil(shards[target.name])
        shards[target.name], shards[#shards + 1] = true, true
      end
    end
    assert.equal(400, #shards)
    refuses("is not K/N", support.open({}, { shard = "0/4" }).get_targets, "a")
  end)

  it("matches a glob as a search with backtracking would", function()
    random.check(2000, function(r)
      local glob, name = r:text(6, { "a", "b", "*", "?", "." }), r:text(6, { "a", "b", "." })
      local expected =
        name:find("^" .. glob:gsub(".", { ["*"] = ".*", ["?"] = ".", ["."] = "%." }) .. "$")
      assert.equal(expected ~= nil, pattern.glob(glob)(name), glob .. " " .. name)
    end)
  end)

  random.fuzz(it, "answers any pattern with targets or a clear error", 3000, function(r)
    local pieces = { "web", "prod", "01", "[1:3]", "://", "ssh", "\0", "\255" }
    for mark in ("[]{}:,!&*?@%^-. "):gmatch(".") do
      pieces[#pieces + 1] = mark
    end
    local spec = r:text(8, pieces)
    local ok, err = pcall(herd.get_targets, spec)
    assert(ok or errors.is(err) and err.kind ~= errors.MISTAKE, ("%q: %s"):format(spec, err))
  end)
end)
