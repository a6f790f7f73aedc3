local support = require("tests.support.inventory")

local names, refuses = support.names, support.refuses

describe("changing targets", function()
  local herd, a

  before_each(function()
    herd = support.open([[
config: {ssh: {user: ops}}
groups:
  - name: web
    vars: {role: web}
    features: [shared]
    groups: [{name: edge, targets: [{uri: a, features: [own], config: {ssh: {port: 2}}}]}]
  - {name: db, vars: {role: db}, targets: [b]}
]])
    a = herd.get_target("a")
  end)
  after_each(support.reset)

  it("sets vars and merges facts, for every holder of the target", function()
    assert.equal("web", a.vars.role)
    assert.equal(a, herd.set_var("a", "role", false))
    a:add_facts({ os = { name = "Debian" } }):add_facts({ os = { major = 12 } })
    assert.same(
      { { role = false }, { os = { name = "Debian", major = 12 } } },
      { herd.vars("a"), a.facts }
    )
  end)

  it("takes away a target's own feature, but not a group's", function()
    a:set_feature("new"):set_feature("own", false):set_feature("shared", false)
    assert.same({ "new", "shared" }, a.features)
  end)

  it("gives new settings only when they differ", function()
    local before = a.transport_config
    herd.add_to_group(a:set_var("x", 1), "db")
    assert.equal(before, a.transport_config)
    a:set_config({ "ssh", "user" }, "root"):set_config({ "ssh", "tty" }, true)
    assert.not_equal(before, a.transport_config)
    assert.same({ "root", 2 }, { a.user, a.port })
    a:set_config({}, {})
    assert.same({ "ops" }, { a.user, a.port })
    refuses("must be a port number", herd.set_config, a, { "ssh", "port" }, "x")
  end)

  it("takes nothing that a host may have reported for a plugin reference", function()
    local reported = { _plugin = "exec", command = "echo ran" }
    a:add_facts({ x = reported })
      :add_facts(reported)
      :add_facts({ y = 1 })
      :set_var("x", { reported })
    assert.same({ reported, "exec", { reported } }, { a.facts.x, a.facts._plugin, a.vars.x })
    assert.same(reported, herd.new_target({ uri = "c", facts = reported }).facts)
    assert.equal("ran", herd.secret(reported):unwrap())
  end)

  it("keeps a Target in a var as it is", function()
    assert.equal(a, herd.set_var("b", "peer", a).vars.peer)
  end)

  it("moves targets between groups, whose data follows", function()
    herd.remove_from_group("a", "web")
    assert.same({ "", {} }, { names(herd, "web"), a.vars })
    assert.equal("a b", names(herd, "all"))
    herd.add_to_group("a,new", "db")
    assert.same({ "b a new", "db" }, { names(herd, "db"), a.vars.role })
    herd.remove_from_group("b", "db")
    herd.remove_from_group("a", "db")
    herd.add_to_group("b", "db")
    assert.equal("new b", names(herd, "db"))
    refuses("cannot be removed from the group all", herd.remove_from_group, a, "all")
    refuses("Did you mean 'web'?", herd.add_to_group, a, "wbe")
  end)

  it("makes and replaces targets", function()
    assert.equal("ops", herd.new_target("ssh://c:22").user)
    assert.equal("ssh://c:22 a b", names(herd, "all"))
    assert.equal(a, herd.new_target({ name = "a", uri = "elsewhere" }))
    assert.same({ "elsewhere" }, { a.host, a.port })
    refuses("already that of a group", herd.new_target, "web")
  end)
end)
