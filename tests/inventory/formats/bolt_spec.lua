local support = require("tests.support.inventory")

local names, open, refuses = support.names, support.open, support.refuses

describe("Bolt's inventory format", function()
  after_each(support.reset)

  it("lists maps, then texts, then children, and finds aliases anywhere", function()
    local herd = open([[
targets: [db, plain, {name: first}]
groups:
  - name: inner
    targets: [{uri: db.example.com, alias: db}, last]
]])
    assert.equal("first db.example.com plain last", names(herd, "all"))
    assert.equal(herd.get_target("db"), herd.get_target("db.example.com"))
    assert.is_nil(herd.get_target("first").host)
  end)

  it("ranks a child over its parent and an earlier subtree over a later one", function()
    local target = open([[
vars: {who: all, only_all: 1}
facts: {os: {family: Debian, release: [1, 2]}}
features: [a]
groups:
  - name: early
    vars: {who: early, map: {x: 1}}
    facts: {os: {release: [3]}}
    targets: [h]
  - name: late
    vars: {who: late, which: late}
    groups:
      - name: deep
        vars: {who: deep, which: deep, map: {y: 2}}
        features: [b, a]
        targets: [{name: h, vars: {own: true}}]
]]).get_target("h")
    assert.same(
      { who = "early", which = "deep", only_all = 1, own = true, map = { x = 1 } },
      target.vars
    )
    assert.same({ os = { family = "Debian", release = { 3 } } }, target.facts)
    assert.same({ "b", "a" }, target.features)
    assert.same({ "early", "deep", "late", "all" }, target.groups)
  end)

  it("ranks the URI, the target, its groups, the instance and the defaults", function()
    local herd = open(
      [[
config: {ssh: {user: group, port: 1, tmpdir: /group, run-as: group}}
targets:
  - {name: h, uri: "u%40x@h:3", config: {ssh: {user: own, port: 2, tmpdir: /own}}}
]],
      { config = { ssh = { ["run-as"] = "flag", tty = true } } }
    )
    local settings = herd.get_target("h").transport_config
    assert.same({ "u@x", 3, "/own", "group", true, true }, {
      settings.user,
      settings.port,
      settings.tmpdir,
      settings["run-as"],
      settings.tty,
      settings.cleanup,
    })
  end)

  it("leaves to ssh_config what was not given", function()
    local settings = open({}).get_target("alias").transport_config
    for _, key in ipairs({ "user", "port", "host-key-check", "connect-timeout" }) do
      assert.is_nil(settings[key])
    end
  end)

  it("keeps a map's data when a text in its group names it too", function()
    assert.same({ a = 1 }, open("targets: [h, {uri: h, vars: {a: 1}}]").get_target("h").vars)
  end)

  it("chooses the transport by scheme, except for remote targets", function()
    local herd = open([[
config: {transport: winrm}
targets:
  - docker://web
  - localhost
  - {name: api, uri: "https://api:8443/v1", config: {transport: remote, remote: {token: t}}}
]])
    assert.equal("docker", herd.get_target("docker://web").transport)
    assert.equal("local", herd.get_target("localhost").transport)
    local api = herd.get_target("api")
    assert.same(
      { "remote", "https", 8443, "t" },
      { api.transport, api.protocol, api.port, api.transport_config.token }
    )
    assert.equal(
      "bolt/unknown-transport",
      refuses("Did you mean 'ssh'?", herd.get_targets, "shh://h").kind
    )
  end)

  it("gives a registered transport any options", function()
    local herd = open("targets: [{uri: 'mine://h', config: {mine: {speed: 9}}}]")
    herd.timeout(60, function()
      require("moonherd.transport").register(require("moonherd.runtime").current(), "mine", {})
    end)
    assert.equal(9, herd.get_target("all").transport_config.speed)
  end)

  it("keeps the spelling of text, through anchors too", function()
    local target = open([[
vars: {base: &base {user: no, password: 012345, port: 022}}
targets:
  - name: 1.10
    config: {ssh: {<<: *base, run-as: 0x10}}
]]).get_target("1.10")
    assert.same({ "no", "012345", 22 }, { target.user, target.password:unwrap(), target.port })
    assert.equal("0x10", target.transport_config["run-as"])
  end)

  it("reads CRLF, a BOM, UTF-16 and an empty file", function()
    assert.equal("a no", names(open("\u{FEFF}targets:\r\n  - a\r\n  - no\r\n"), "all"))
    assert.equal("a", names(open("\xFF\xFE" .. ("targets: [a]"):gsub(".", "%0\0")), "all"))
    assert.equal("", names(open("# nothing yet\n"), "all"))
  end)

  it("shows a password nowhere", function()
    local herd = open([[
config: {ssh: {sudo-password: hunter1}}
vars: {db_password: hunter2}
targets: ["ssh://u:hunter3@h"]
]])
    local target = herd.get_target("all")
    assert.same({ "ssh://u@h", "hunter3" }, { target.name, target.password:unwrap() })
    local detail = require("moonherd.inventory.describe").target(target)
    assert.not_matches("hunter", require("moonherd.core.json").encode(detail))
    assert.not_matches("hunter", tostring(refuses("port", herd.get_targets, "u:hunter4@h:x")))
  end)

  it("warns of an unknown option, once, with its line and the nearest", function()
    local herd, _, warnings = open("targets: [a, b]\nconfig:\n  ssh:\n    run_as: root\n")
    assert.is_nil(herd.get_targets("all")[1].transport_config.run_as)
    assert.equal(1, #warnings)
    assert.matches(
      "inventory.yaml:4: Unknown option 'config.ssh.run_as'. Did you mean 'run-as'?",
      warnings[1],
      1,
      true
    )
  end)

  for expected, text in pairs({
    [":3: config.ssh.port must be a port number"] = "config:\n  ssh:\n    port: 22:22",
    [":2: config.ssh.user must be text, not empty"] = "config:\n  ssh: {user: }",
    [":2: config.ssh.tty must be true or false"] = "config:\n  ssh: {tty: maybe}",
    [":2: Unknown transport 'shh'. Did you mean 'ssh'?"] = "config:\n  transport: shh",
    ["Unknown transport 'ftp'"] = "targets: ['ftp://h']",
    [":3: Unknown key 'taregts'. Did you mean 'targets'?"] = "groups:\n- name: g\n  taregts: [a]",
    [":1: 'nodes' is from version 1"] = "nodes: [a]",
    [":1: Only version 2"] = "version: 1",
    [":3: The name 'g' is already that of a group"] = "groups:\n- name: g\n- name: g",
    [":2: The name 'g' is already that of a group"] = "groups: [{name: g}]\ntargets: [g]",
    [":3: The name 'x' is already that of an alias of a"] = "targets:\n- {name: a, alias: x}\n- {name: b, alias: x}",
    [":2: The name 'a b' must not"] = "targets:\n- a b",
    [":2: A target needs a name or a uri"] = "targets:\n- vars: {}",
    [":2: A target must be text, not empty"] = "targets:\n-\n- a",
    [":2: A group needs a name"] = "groups:\n- targets: [a]",
    [":1: targets must be a list, not text"] = "targets: a",
    [":1: vars must be a map, not a list"] = "vars: [a]",
    [":2: Invalid target '-oProxyCommand=x'"] = "targets:\n- -oProxyCommand=x",
    [":2: Invalid target '::1': an IPv6 address needs brackets"] = "targets:\n- '::1'",
    [":1: The file must hold a map"] = "- a",
    ["inventory.yaml:2: "] = "targets:\n\t- a",
  }) do
    it("refuses, whichever target is wanted: " .. expected, function()
      refuses(expected, open(text).get_targets, "localhost")
    end)
  end

  it("takes $BOLT_INVENTORY as text, but not beside a named inventory", function()
    support.setenv("BOLT_INVENTORY", "targets: [from_env]")
    assert.equal("from_env", names(open("targets: [from_file]"), "all"))
    refuses("BOLT_INVENTORY", open("", { file = "inventory.yaml" }).get_targets, "all")
  end)
end)
