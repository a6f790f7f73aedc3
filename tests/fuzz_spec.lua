-- Damaged input is read or refused in clear words, and never trips Lua itself. The parsers that can
-- be held against another tool or a model are fuzzed in their own specs.
local PrivateKey = require("moonherd.transport.ssh.auth.private_key")
local accounts = require("tests.support.accounts")
local errors = require("moonherd.base.errors")
local files = require("tests.support.files")
local hash = require("moonherd.core.hash")
local moonherd = require("moonherd")
local random = require("tests.support.random")
local results = require("moonherd.core.result")
local std = require("moonherd.stdlib")

local function expect_clarity(input, ok, err)
  local said = tostring(err)
  local is_clear = errors.is(err) and not said:find("moonherd/[%w_/]+%.lua:%d")
  assert(ok or is_clear, ("%q gave: %s"):format(input, said))
end

local function call(module, name)
  return function(text)
    return require("moonherd." .. module)[name](text)
  end
end

local function words(text)
  return require("moonherd.pool.allocation.capacity").split((text:gsub(" ", ",")))
end

-- Each has samples, and then what reads them.
-- stylua: ignore
local TEXTS = {
  ["a URI"] = { "ssh://ops:p%40ss@[2001:db8::1]:2222", "web1.example.com:22", call("inventory.uri", "parse") },
  ["--where"] = { "vars.role=db,facts.os.name!=Debian,facts.cpus>=4", function(text)
    require("moonherd.inventory.selection.filters").where(text)({ vars = { role = {} }, facts = { cpus = 2 } })
  end },
  ["--shard"] = { "2/8", function(text)
    require("moonherd.inventory.selection.filters").shard(text)({ name = "a", safe_name = "a" })
  end },
  ["a glob"] = { "web[a-c]?*[!0-9]", function(text)
    local glob = require("moonherd.base.glob")
    glob.matches(text, "weba1.x")
  end },
  ["a regular expression"] = { [[\A(?m:a.)[[:alpha:]\h]+(?<n>x){1,2}\z]], call("schema.types.regexp", "compile") },
  ["a size"] = { "1,024.5 GiB", call("pool.filter.quantity", "bytes") },
  ["a duration"] = { "1h30m0.5s", call("pool.filter.quantity", "duration") },
  ["Python's literals"] = { [[{'a': [1, -2.5e3, (None,)], "b": u'\x41\u00e9\n'}]], call("inventory.formats.ansible.literal", "parse") },
  ["ssh_config's tokens"] = { "~/%h-%r%%/${HOME}/%C", function(text)
    require("moonherd.transport.ssh.config.tokens").path(text, { alias = "a", hostname = "a", port = 22, user = "u" })
  end },
  ["a command line"] = { "task run x a=1 -t u:p@h --timeout=1.5m -c5 --no-verb --params {} -- -x",
    "pool allocate --count 2 --placement bin_packing -h", function(text)
    require("moonherd.cli.parse.parser").parse(words(text), function() end)
  end },
  ["a line to complete"] = { [[moonherd plan run 'a b' --format=js -t "web,\!d]], function(text)
    local asking = { flags = {}, open_runtime = function() end, console = { out = { write = type } } }
    require("moonherd.cli.commands.completion.candidates").answer(asking, text)
  end },
  ["unfinished Lua"] = { [==[herd.apply("a\"", { x[1].y(--[[c]] [=[z]=], { mode = ']==], function(text)
    local syntax = require("moonherd.repl.read.syntax")
    return syntax.scan(text), syntax.last_expression(text), syntax.follow({ depth = 0 }, text)
  end },
  ["a task's output"] = { 'noise\n{"_error": {"kind": "a/b", "msg": "m", "details": {"file": "f"}}, "_sensitive": 1}',
    function(text)
      local ran = { exit_code = #text % 2, output = results.output():append("stdout", text) }
      tostring(require("moonherd.executor.actions.task.outcome").of_process(ran).error)
    end },
  ["WinRM's fault"] = { '<s:Envelope xmlns:s="s"><WSManFault Code="170"><Message>m</Message></WSManFault></s:Envelope>',
    function(text) require("moonherd.transport.winrm.soap").parse(500, text) end },
  ["WinRM's encrypted body"] = {
    "Length=1\r\nContent-Type: application/octet-stream\r\n\16\0\0\0x--Encrypted Boundary--\r\n", function(text)
      require("moonherd.transport.winrm.sealing").unseal({ unseal = function() return "x" end }, text)
    end },
}

local function read_inventory(herd)
  local inventory = herd.get_target("localhost").runtime.inventory
  require("moonherd.inventory.describe").targets(inventory, herd.get_targets("all"), true)
end

local TERRAFORM = [[
targets:
  - { _plugin: terraform, dir: ., resource_type: box, target_mapping: { name: name, uri: net.0.ip } }
]]

-- Each has its path in the project, a sample, and what reads it.
-- stylua: ignore
local FILES = {
  ["Bolt's inventory"] = { "inventory.yaml", [[
config: { transport: ssh, ssh: { port: 22, private-key: { key-data: k }, interpreters: { py: python } } }
groups:
  - name: web
    targets: [a, "b[1:2]", { name: c, uri: "ssh://u@h:2", alias: d, features: [f], facts: { x: y } }]
    groups: [{ name: inner, targets: [d], vars: { v: { _plugin: env_var, var: HOME } } }]
]], read_inventory },
  ["Ansible's inventory in YAML"] = { "inventory.yaml", [[
all:
  vars: { ansible_user: ops, ansible_become: true, ansible_ssh_common_args: -J gate }
  children: { web: { hosts: { "w[1:2]": { ansible_port: 22, ansible_connection: ssh } }, children: { x: } } }
]], read_inventory },
  ["Terraform's state"] = { "terraform.tfstate", [[{"version": 4, "resources": [{"type": "box", "name": "b",
    "instances": [{"index_key": 0, "attributes": {"name": "a", "net": [{"ip": "h"}] } }] }] }]],
    read_inventory, also = { ["inventory.yaml"] = TERRAFORM } },
  ["the project file"] = { "bolt-project.yaml", [[
{ name: shop, modulepath: [modules], concurrency: 5, format: json, log: { console: { level: info } },
  plugins: { pkcs7: { keysize: 2048 } }, plugin-cache: { ttl: 5 }, tasks: ["a*"], future: { script_interpreter: true } }
]], function(herd) return herd.get_target("localhost").runtime.modules:list() end },
  ["a YAML plan"] = { "plan.yaml", [[
{ description: d, private: false, parameters: { n: { type: Integer, default: 1, description: d } }, return: $a,
  steps: [{ name: a, script: s, targets: $n, arguments: [x], env_vars: { A: "${n}" }, catch_errors: true },
    { plan: p, parameters: { k: v } }, { upload: f, destination: d, targets: t }, { message: [m] }] }
]], function(_, runtime, path) require("moonherd.plan").load(runtime, path, require("moonherd")) end },
  ["a task's metadata"] = { "modules/m/tasks/init.json", [[
{ "description": "d", "input_method": "both", "supports_noop": true, "files": ["m/tasks/init.sh"],
  "parameters": { "n": { "type": "Integer", "default": 1, "sensitive": true } },
  "implementations": [{ "name": "init.sh", "requirements": ["shell"], "files": [] }] }
]], function(_, runtime) require("moonherd.executor.actions.task.loader").load(runtime, "m") end,
    also = { ["modules/m/tasks/init.sh"] = "#!/bin/sh" } },
  ["a pool's file"] = { "pool.yaml", [[
hosts: [{ name: h1, connection: { user: u, host: h, port: 22, password: p }, labels: { host.num_cpus: 2, a: b } }]
]], function(_, runtime, path) require("moonherd.pool.hosts.document").read(runtime, path) end },
}

describe("after damage to", function()
  for name, case in pairs(TEXTS) do
    local read = table.remove(case)
    random.fuzz(it, name .. ", it is read or refused", 300, function(r)
      local text = r:damage(r:pick(case))
      expect_clarity(text, pcall(read, text))
    end)
  end

  for name, case in pairs(FILES) do
    local path, sample, read = table.unpack(case)
    local project = files.directory(case.also)
    local function try(text)
      local herd <close> = moonherd.new({ project = project })
      local file = files.write(project .. "/" .. path, text)
      return pcall(read, herd, herd.shield(require("moonherd.runtime").current), file)
    end

    it(name .. ", the sample itself is still sound", function()
      assert(try(sample))
    end)

    random.fuzz(it, name .. ", it is read or refused", 150, function(r)
      local text = r:damage(sample)
      expect_clarity(text, try(text))
    end)
  end

  local keys = {}
  random.fuzz(it, "a private key, it loads or says why not", 200, function(r)
    local kind = r:pick({ "ed25519", "ecdsa", "rsa" })
    keys[kind] = keys[kind] or files.read(accounts.new_key(kind))
    local head, body, tail = keys[kind]:match("^(.-\n)(.*)(\n%-%-.*)$")
    local bytes, at = hash.base64_decode(body), r:integer(1, 300)
    bytes = bytes:sub(1, at) .. r:bytes(2) .. bytes:sub(at + r:pick({ 3, 3, 3, 1, 9 }))
    local key = PrivateKey.parse(head .. hash.base64_encode(bytes) .. tail, "the key")
    assert(key.problem or key.open or key.secret and key.blob)
  end)

  local target
  random.fuzz(it, "what a target's probes print, a dry run ends clearly #plain", 40, function(r)
    target = target or require("tests.support.resources").localhost()
    local root, printed = files.directory({ file = "a=1\n", keys = "" }), nil
    local resource = r:pick({
      std.file(root .. "/file", { content = "b", mode = "0600", owner = "root" }),
      std.line(root .. "/file", { line = "a=2" }),
      std.link(root .. "/link", { to = "file" }),
      std.directory(root),
      std.user("root", { groups = { "root" } }),
      std.group("root"),
      std.package("dash"),
      std.sysctl("vm.swappiness", { value = "1" }),
      std.cron("job", { command = "true", schedule = "@daily" }),
      std.mount("/tmp", { source = "tmpfs", options = "size=1m" }),
    })
    local shell = target.runtime.executor:using(target, function(it)
      return it
    end)
    function shell.run(...)
      local outcome = getmetatable(shell).run(...)
      printed = r:damage(outcome.output:stdout())
      outcome.output =
        results.output():append("stdout", printed):append("stderr", outcome.output:stderr())
      return outcome
    end
    local result = target:apply({ resource }, { noop = true, catch_errors = true })
    expect_clarity(assert(printed, result.error), result.ok, result.error)
  end)
end)
