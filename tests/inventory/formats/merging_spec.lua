local files = require("tests.support.files")
local json = require("moonherd.core.json")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local random = require("tests.support.random")
local support = require("tests.support.inventory")
local tables = require("moonherd.base.tables")

---The details of each host by name, and stderr.
local function show(directory, ...)
  local argv = { "inventory", "show", "--detail", "--format", "json" }
  for _, source in ipairs({ ... }) do
    tables.extend(argv, { "-i", source })
  end
  local run = process.moonherd(argv, { cwd = directory })
  assert.equal(0, run.status, run.stderr)
  local by_name = {}
  for _, detail in ipairs(json.decode(run.stdout).targets) do
    by_name[detail.name] = detail
  end
  return by_name, run.stderr
end

local function project(tree)
  return files.directory(tables.merge({ ["bolt-project.yaml"] = "name: site" }, tree))
end

describe("several sources, and the project's own variables", function()
  after_each(support.reset)

  for title, other in pairs({
    ["Bolt's top level"] = { ["dev/hosts"] = "config: { transport: local }\ntargets: [dev1]" },
    ["a group of the same name"] = {
      ["dev/hosts"] = "groups: [{ name: web, targets: [dev1], config: { transport: local } }]",
    },
    ["Ansible's variables"] = {
      ["dev/hosts"] = "dev1\n[all:vars]\nansible_connection=local\nansible_host=10.9.9.9",
    },
    ["files beside it"] = {
      ["dev/hosts"] = "dev1",
      ["dev/group_vars/all.yml"] = "ansible_connection: local",
      ["dev/host_vars/h1.yml"] = "ansible_host: 10.9.9.9",
    },
  }) do
    it("never let one redirect the hosts of another: " .. title, function()
      local directory = project(tables.merge(other, {
        ["prod/hosts"] = "config: { ssh: { user: ops } }\ngroups: [{ name: web, targets: [h1] }]",
      }))
      local prod, dev = directory .. "/prod/hosts", directory .. "/dev/hosts"
      for _, paths in ipairs({ { prod, dev }, { dev, prod } }) do
        local herd = support.open({}, { inventory = paths })
        local h1 = herd.get_target("h1")
        assert.same({ "ssh", "h1", "ops" }, { h1.transport, h1.host, h1.user })
        assert.equal("local", herd.get_target("dev1").transport)
      end
    end)
  end

  it("reach a host by the settings of all that list it", function()
    local directory = project({
      one = "config: { ssh: { user: ops, port: 1 } }\ntargets: [h1]",
      two = "h1\n[all:vars]\nansible_port=2",
    })
    local herd = support.open({}, { inventory = { directory .. "/one", directory .. "/two" } })
    assert.same({ "ops", 2 }, { herd.get_target("h1").user, herd.get_target("h1").port })
  end)

  local function compare_with_ansible(r)
    ---Each place sets some of the variables to its own name.
    local function vars(place, format)
      local lines = {}
      for i = 1, 200 do
        lines[#lines + 1] = r:integer(1, i // 10 + 2) == 1 and format:format(i, place) or nil
      end
      return table.concat(lines)
    end
    local ini, yaml, inline = "v%d=%s\n", "v%d: %s\n", " v%d=%s"
    local tree = {
      ["one/hosts"] = ("lone\nh2\n[web]\nh1:2200%s\n[db]\nh1\n[prod:children]\nweb\n"):format(
        vars("one-h1", inline)
      ),
      ["two/hosts"] = ("[web]\nh2\n[app]\nh1:2201%s\n[prod:children]\ndb\n"):format(
        vars("two-h1", inline)
      ),
    }
    for _, directory in ipairs({ "one", "two", "." }) do
      for _, group in ipairs({ "all", "prod", "web", "db" }) do
        local file = ("%s/group_vars/%s.yml"):format(directory, group)
        tree[file] = vars(file, yaml)
        if directory ~= "." then
          local hosts = directory .. "/hosts"
          tree[hosts] = ("%s[%s:vars]\n%s"):format(tree[hosts], group, vars(hosts .. group, ini))
        end
      end
      tree[directory .. "/host_vars/h1.yml"] = vars("host-" .. directory, yaml)
    end
    local directory = project(tree)
    local listing = process.check(
      needs.program("ansible-inventory") .. " -i one/hosts -i two/hosts --playbook-dir . --list",
      { cwd = directory, env = { LC_ALL = "C.UTF-8" } }
    )
    local ours = show(directory, "one/hosts", "two/hosts")
    assert.same(
      json.decode(listing)._meta.hostvars,
      tables.convert(ours, function(detail)
        return detail.vars
      end)
    )
    assert.same({ "web", "prod", "all" }, ours.h2.groups)
    assert.same({ "ungrouped", "all" }, ours.lone.groups)
  end

  it("have Ansible's precedence #plain", function()
    random.check(3, compare_with_ansible)
  end)

  local MIXED = {
    ["a.yaml"] = [[
groups:
  - name: web
    vars: {group: a, kept: a}
    config: {ssh: {user: a, port: 1}}
    targets: [{name: w1, uri: 10.0.0.1, vars: {own: a}}]
]],
    ["b.yaml"] = "groups: [{name: web, vars: {group: b}, targets: [{name: w1, vars: {own: b}}, w2]}]",
    hosts = "[web]\nw1 own=ini ansible_host=10.0.0.2\nw3\n[web:vars]\ngroup=ini\nansible_user=ini",
  }

  it("join in any formats, and the later wins", function()
    local directory = project(MIXED)
    local function summary(...)
      local hosts = show(directory, ...)
      local vars, ssh = hosts.w1.vars, hosts.w1.config.ssh
      local names = table.concat(tables.sorted_keys(hosts), ",")
      return table.concat(
        { names, vars.own, vars.group, vars.kept, ssh.host, ssh.user, ssh.port },
        " "
      )
    end
    assert.equal("w1,w2 b b a 10.0.0.1 a 1", summary("a.yaml", "b.yaml"))
    assert.equal("w1,w2 a a a 10.0.0.1 a 1", summary("b.yaml", "a.yaml"))
    assert.equal("w1,w3 ini ini a 10.0.0.2 ini 1", summary("a.yaml", "hosts"))
    assert.equal("w1,w3 a a a 10.0.0.1 a 1", summary("hosts", "a.yaml"))
    assert.equal("w1,w2,w3 b b a 10.0.0.2 ini 1", summary("a.yaml", "hosts", "b.yaml"))
  end)

  it("apply to Bolt's format, connection variables included", function()
    local herd = support.open({
      ["inventory.yaml"] = [[
groups:
  - name: app
    vars: {level: inline, text: "{{ mine }}"}
    config: {ssh: {user: inline, port: 1}}
    targets: [w1, {name: w2, uri: 10.0.0.2, vars: {level: own}, config: {ssh: {user: own}}}, w3]
  - name: web
    targets: [w1, {name: win, config: {transport: winrm}}]
]],
      ["group_vars/all.yml"] = "ansible_user: filed\nurl: 'http://{{ level }}'",
      ["group_vars/app.yml"] = "level: app\nansible_host: '{{ inventory_hostname }}.lan'",
      ["group_vars/web.yml"] = "\u{FEFF}level: web\r\n",
      ["host_vars/w3.yml"] = "level: host\nansible_port: 3",
    })
    local function summary(name)
      local host = herd.get_target(name)
      return table.concat({ host.vars.url, host.host, host.user, host.port }, " ")
    end
    assert.equal("http://web w1.lan filed 1", summary("w1"))
    assert.equal("http://own 10.0.0.2 own 1", summary("w2"))
    assert.equal("http://host w3.lan filed 3", summary("w3"))
    assert.equal("{{ mine }}", herd.vars("w1").text)
    assert.same({ transport = "winrm", winrm = { user = "filed" } }, herd.get_target("win").config)

    herd.remove_from_group("w1", "app")
    assert.equal("w1", herd.get_target("w1").host)
  end)

  it("do not send a host that is not listed to the ansible_host of all", function()
    local herd = support.open(
      { hosts = "a\n[all:vars]\nansible_host=10.0.0.1" },
      { file = "hosts" }
    )
    assert.equal("10.0.0.1", herd.get_target("a").host)
    assert.equal("other.test", herd.get_target("ssh://other.test").host)
  end)

  it("are those of the working directory when there is no project, if it is private", function()
    local directory = files.directory({ ["env/hosts"] = "a", ["group_vars/all"] = "level: top" })
    assert.equal("top", show(directory, "env/hosts").a.vars.level)
    process.check({ "chmod", "o+w", directory })
    local hosts, stderr = show(directory, "env/hosts")
    assert.same({}, hosts.a.vars)
    assert.matches("are not read, since it is world%-writable", stderr)
  end)
end)
