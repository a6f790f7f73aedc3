local files = require("tests.support.files")
local process = require("tests.support.process")
local support = require("tests.support.inventory")
local terminal = require("tests.support.terminal")

local names, open, refuses = support.names, support.open, support.refuses

describe("plugins", function()
  after_each(support.reset)

  local function with_spy(inventory)
    local herd, asked = open(inventory), {}
    herd.register_plugin("spy", {
      resolve_reference = function(arguments)
        asked[#asked + 1] = arguments.id
        herd.sleep(0)
        return assert(not arguments.fails, "locked") and arguments.value
      end,
    })
    return herd, asked
  end

  it("are asked only for the values that are used, once", function()
    local herd, asked = with_spy([[
targets: [a, b, "u:own@c"]
vars: {x: {_plugin: spy, id: var}}
config:
  winrm: {password: {_plugin: spy, id: winrm}}
  ssh:
    user: {_plugin: spy, id: user, value: ops}
    password: {_plugin: spy, id: password, value: pw}
]])
    local targets = herd.get_targets("all")
    assert.same(
      { "a", "own", {} },
      { targets[1].host, targets[3].transport_config.password:unwrap(), asked }
    )
    require("moonherd.inventory.config").without_secrets(targets[1])
    assert.same({ "user" }, asked)
    herd.parallelize({ targets[1], targets[2] }, function(target)
      assert.equal("pw", target.transport_config.password:unwrap())
    end)
    assert.same({ "user", "password" }, asked)
  end)

  it("are not asked for the vars and facts that a filter does not name", function()
    local herd, asked = with_spy([[
vars: {role: {_plugin: spy, id: role, value: web}, key: {_plugin: spy, id: key}}
facts: {os: {name: Debian}, key: {_plugin: spy, id: fact}}
targets: [{name: a, facts: {os: {major: 12}}}, {name: b, vars: {role: db}}, c]
]])
    local where = "vars.role=web,facts.os.name=Debian,facts.os.major>11"
    local chosen = herd.get_targets("all", { where = where })
    assert.same({ 1, "a", { "role" } }, { #chosen, chosen[1].name, asked })
  end)

  it("fail once, at the reference's line, for all who need the value", function()
    local herd, asked = with_spy("targets: [a, b]\nvars:\n  x: {_plugin: spy, id: 1, fails: true}")
    assert.equal(
      "bolt/plugin-error",
      refuses("inventory.yaml:3: Error executing plugin spy", herd.vars, "a").kind
    )
    refuses("locked", herd.vars, "b")
    assert.same({ 1 }, asked)
  end)

  it("resolve inner references first, and let weaker values show through a null", function()
    support.setenv("WHICH", "PORT")
    support.setenv("PORT", "2222")
    local target = open([[
config: {ssh: {user: weak}}
targets:
  - uri: h
    config:
      ssh:
        user: {_plugin: env_var, var: UNSET, optional: true}
        password: {_plugin: env_var, var: UNSET, default: 012345}
        port: {_plugin: env_var, var: {_plugin: env_var, var: WHICH}}
    vars: {list: [{_plugin: env_var, var: PORT, json: true}]}
]]).get_target("h")
    assert.same(
      { "weak", "012345", 2222, { 2222 } },
      { target.user, target.password:unwrap(), target.port, target.vars.list }
    )
  end)

  it("splice lists, and keep the spelling in a YAML file", function()
    local herd = open({
      ["inventory.yaml"] = "_plugin: yaml\nfilepath: real.yaml",
      ["real.yaml"] = "targets: [a, {_plugin: yaml, filepath: hosts.yaml}]\nconfig: {_plugin: yaml, filepath: config.yaml}",
      ["hosts.yaml"] = "[1.10, {name: c}]",
      ["config.yaml"] = "ssh: {password: 0123}",
    })
    assert.equal("c a 1.10", names(herd, "all"))
    assert.equal("0123", herd.get_target("a").password:unwrap())
  end)

  it("refuse cycles and unknown names", function()
    refuses(
      "keeps giving references",
      open({
        ["inventory.yaml"] = "targets: {_plugin: yaml, filepath: loop.yaml}",
        ["loop.yaml"] = "- {_plugin: yaml, filepath: loop.yaml}",
      }).get_targets,
      "all"
    )
    local herd =
      open({ ["bolt-project.yaml"] = "plugins: {env_var: {default: {_plugin: env_var, var: A}}}" })
    refuses("form a cycle", herd.resolve_references, { _plugin = "env_var", var = "B" })
    refuses("Unknown plugin: 'valut'. Did you mean 'vault'?", herd.secret, { _plugin = "valut" })
    refuses("UNSET is not set", open({}).secret, { _plugin = "env_var", var = "UNSET" })
  end)

  it("run a password manager, and keep what it prints a secret", function()
    local herd = open([[vars: {key: {_plugin: exec, command: [printf, 'pw\nnotes\n'], line: 1}}]])
    assert.equal("pw", herd.vars("h").key:unwrap())
    assert.equal(
      "x",
      herd.secret({ _plugin = "exec", command = [[echo '{"a":["x"]}']], field = "a.0" }):unwrap()
    )
    local err = refuses(
      "exit code 3: locked",
      herd.secret,
      { _plugin = "exec", command = "echo hunter; echo locked >&2; exit 3" }
    )
    assert.not_matches("hunter", err.msg)
    refuses("could not run", herd.secret, { _plugin = "exec", command = { "/missing" } })
  end)

  it("are asked afresh by each call in a plan", function()
    local herd, reference = open({}), { _plugin = "exec", command = "echo one" }
    assert.equal("one", herd.secret(reference):unwrap())
    reference.command = "echo two"
    assert.equal("two", herd.secret(reference):unwrap())
  end)

  it("give passwords that are secrets in a target's config", function()
    local target = open("config: {ssh: {password: {_plugin: env_var, var: HOME}}}").get_target("h")
    assert.equal(os.getenv("HOME"), target.config.ssh.password:unwrap())
  end)

  it("prompt once, without echo", function()
    local project = files.directory({
      ["inventory.yaml"] = "targets: [a, b]\nvars: {pin: {_plugin: prompt, message: Your PIN}}",
      ["main.lua"] = 'local herd = require("moonherd") print(#(herd.vars("a").pin .. herd.vars("b").pin):unwrap() .. " long")',
    })
    local session = terminal.start(
      { "lua5.4", "main.lua" },
      { cwd = project, env = { BOLT_PROJECT = project } }
    )
    finally(function()
      session:close()
    end)
    session:wait_for("Your PIN:")
    session:enter("98765")
    assert.not_matches("98765", session:wait_for("10 long"))
  end)

  it("read both kinds of Terraform state", function()
    local herd, _, warnings = open({
      ["inventory.yaml"] = [[
vars: {tf: &tf {_plugin: terraform, dir: tf, resource_type: 'vm\.web', target_mapping: {uri: nic.0.ip, vars: {id: id}}}}
targets: [*tf, {<<: *tf, state: old.json}, {<<: *tf, state: none.json}, {<<: *tf, backend: remote, executable: ./pull}]
]],
      ["tf/terraform.tfstate"] = [[{"version": 4, "resources": [
        {"type": "vm", "name": "db", "instances": [{"attributes": {"nic": [{"ip": "10.0.0.9"}]}}]},
        {"type": "vm", "name": "web", "instances": [
          {"index_key": 0, "attributes": {"id": {"_plugin": "tag"}, "nic": [{"ip": "10.0.0.1"}]}},
          {"index_key": 0, "deposed": "ab", "attributes": {"nic": [{"ip": "10.0.0.8"}]}},
          {"index_key": 1, "attributes": {"nic": []}}]}]}]],
      ["tf/old.json"] = [[{"version": 3, "modules": [{"resources": {"vm.web.0": {"primary": {"attributes": {"nic.0.ip": "10.0.0.2"}}}}}]}]],
      ["tf/pull"] = '#!/bin/sh\n[ "$*" = "state pull" ] && sed s/0.0.2/0.0.3/ old.json',
    })
    assert.equal("10.0.0.1 10.0.0.2 10.0.0.3", names(herd, "all"))
    assert.same({ _plugin = "tag" }, herd.vars("10.0.0.1").id)
    assert.matches("vm.web.1 is left out", warnings[1])
  end)

  it("run tasks on the controller unseen, in a dry run too", function()
    local herd = open({
      ["inventory.yaml"] = "config: {local: {run-as: nobody-here}}\ntargets: {_plugin: task, task: cmdb, parameters: {prefix: web}}",
      ["modules/cmdb/tasks/init.sh"] = '#!/bin/sh\necho "{\\"value\\": [\\"${PT_prefix}1$PT__noop\\"]}"',
      ["modules/cmdb/tasks/mute.sh"] = "#!/bin/sh\necho hunter",
    }, { noop = true, concurrency = 1 })
    local events = 0
    herd.subscribe(function()
      events = events + 1
    end)
    assert.same({ "web1", 0 }, { names(herd, "all"), events })
    refuses(
      "printed no JSON object with a 'value'",
      herd.secret,
      { _plugin = "task", task = "cmdb::mute" }
    )
  end)

  it("can be modules, whose hooks get the settings that they declare", function()
    local tree = {
      ["bolt-project.yaml"] = "plugins: {cmdb: {site: eu, strict: true}}",
      ["modules/cmdb/bolt_plugin.json"] = '{"hooks": {"resolve_reference": {"task": "cmdb::find"}}}',
      ["modules/cmdb/tasks/find.json"] = '{"parameters": {"site": {}, "key": {}, "size": {"default": 1}}}',
      ["modules/cmdb/tasks/find.sh"] = '#!/bin/sh\necho "{\\"value\\": $(cat)}"',
      ["modules/cmdb/tasks/validate_resolve_reference.json"] = '{"parameters": {"strict": {}, "key": {}}}',
      ["modules/cmdb/tasks/validate_resolve_reference.sh"] = '#!/bin/sh\n[ "$PT_key" != bad ]',
    }
    local herd, directory = open(tree)
    assert.same(
      { site = "eu", key = "k", size = 1, _task = "cmdb::find", _boltdir = directory },
      herd.resolve_references({ _plugin = "cmdb", key = "k" })
    )
    refuses("exit code 1", herd.resolve_references, { _plugin = "cmdb", key = "bad" })
    tree["bolt-project.yaml"] = "plugins: {cmdb: {stie: eu}}"
    refuses("Did you mean 'site'?", open(tree).resolve_references, { _plugin = "cmdb" })
  end)

  it("can be Lua files in the project, whose mistakes show their line", function()
    local herd = open({
      ["inventory.yaml"] = "targets: {_plugin: racks, count: 2}",
      ["plugins/racks.lua"] = "return { resolve_reference = function(it)\nreturn { 'r' .. it.count } end }",
    })
    assert.equal("r2", names(herd, "all"))
    refuses("racks.lua:2: attempt to concatenate", herd.resolve_references, { _plugin = "racks" })
  end)

  it("cache only when asked, privately, and never a secret", function()
    support.setenv("XDG_STATE_HOME", files.directory())
    local project, calls = files.directory(), 0
    local function ask(ttl, secret)
      local herd <close> = require("moonherd").new({ project = project })
      herd.register_plugin("slow", {
        secret = secret,
        resolve_reference = function()
          calls = calls + 1
          return "answer" .. calls
        end,
      })
      return herd.secret({ _plugin = "slow", _cache = { ttl = ttl } }):unwrap()
    end
    assert.same({ "answer1", "answer2", {} }, { ask(0), ask(600, true), files.list(project) })
    assert.same({ "answer3", "answer3" }, { ask(600), ask(900) })
    local path, content = next(files.read_tree(project))
    assert.same({ "600" }, { files.mode(project .. "/" .. path), content:find("answer") })
    files.write(project .. "/" .. path, "damaged")
    assert.same({ "answer4", "answer4" }, { ask(600), ask(600) })
    assert.equal(
      0,
      process.moonherd({ "group", "show", "--clear-cache", "--project", project }).status
    )
    assert.equal("answer5", ask(600))
  end)

  it("encrypt with pkcs7 so that OpenSSL and the inventory can decrypt", function()
    local herd, project = open({ ["bolt-project.yaml"] = "" })
    local function secret(...)
      return process.moonherd({ "secret", ... }, { cwd = project })
    end
    assert.matches("secret createkeys", secret("encrypt", "x").stderr)
    assert.equal(0, secret("createkeys").status)
    assert.equal("600", files.mode(project .. "/keys/private_key.pkcs7.pem"))
    assert.matches("--force", secret("createkeys").stderr, 1, true)
    local sealed = secret("encrypt", "pä ss").stdout
    assert.equal("pä ss\n", secret("decrypt", sealed).stdout)
    assert.equal(
      "pä ss",
      process.check(
        "base64 -d | openssl smime -decrypt -inform DER -inkey keys/private_key.pkcs7.pem",
        { cwd = project, stdin = sealed:match(",(.*)%]") }
      )
    )
    local wrapped = sealed:gsub(("."):rep(60), "%0\n  ")
    assert.equal("pä ss", herd.secret({ _plugin = "pkcs7", encrypted_value = wrapped }):unwrap())
    refuses("not of the form", herd.secret, { _plugin = "pkcs7", encrypted_value = "plain" })
  end)
end)
