local files = require("tests.support.files")
local json = require("moonherd.core.json")
local process = require("tests.support.process")

describe("moonherd pool", function()
  local project, env

  before_each(function()
    project, env = files.directory({ ["bolt-project.yaml"] = "name: spec\n" }), {}
  end)

  local function run(line)
    local command = process.quote(files.build .. "/bin/moonherd") .. " pool " .. line
    return process.run(command, { cwd = project, env = env })
  end

  local function data(line)
    local result = run(line .. " --format json")
    assert.equal(0, result.status, result.stdout .. result.stderr)
    return json.decode(result.stdout)
  end

  it("takes a host through its life", function()
    data("add h1 --transport local --label host.num_cpus=4 --label x=y")
    data("label h1 host.resource.gpu=g0,g1 --remove x")
    local lease = data("allocate --owner ci --shareable --cpus 3 --resource gpu=1")
    assert.same({ gpu = { "g0" } }, lease.instances[1].resources)
    assert.matches("host.num_cpus +4 %(1 left%)", run("show h1").stdout)
    assert.same({}, data("list --cpus 2").hosts)
    assert.equal(1, run("remove h1").status)
    assert.equal("quarantined", data("quarantine h1 'bad fan'").status)
    assert.same({ "h1" }, data("release ci").released)
    assert.equal("free", data("restore h1").status)
    assert.same({}, data("check").unreachable)
    assert.same({ "h1" }, data("remove h1").removed)
  end)

  it("keeps an unreachable host, fails, and writes its password nowhere", function()
    local added = run("add h1 --host 127.0.0.1 -u ops -p hunter2 --port " .. process.free_port())
    assert.equal(1, added.status)
    assert.equal(1, run("check h1").status)
    local host = data("show h1")
    assert.same({ "error", { _stored = true } }, { host.status, host.connection.password })
    for name, content in pairs(files.read_tree(project)) do
      assert.is_nil(content:find("hunter2"), name)
    end
    data("update h1 --password-env PW --no-check")
    assert.same({ _plugin = "env_var", var = "PW" }, data("export").hosts[1].connection.password)
  end)

  it("chooses the store by flag, then variable, then setting", function()
    files.append(project .. "/bolt-project.yaml", "store: setting.db\n")
    data("list")
    env.MOONHERD_STORE = "variable.db"
    data("list --store flag.db")
    assert.same({ "bolt-project.yaml", "flag.db", "setting.db" }, files.list(project))
    data("list")
    assert.is_true(files.exists(project .. "/variable.db"))
  end)

  it("shows a label's control characters harmlessly", function()
    data([[add h1 --no-check --label "note=$(printf '\033[2J')"]])
    local shown = run("show h1").stdout
    assert.matches("note", shown)
    assert.is_nil(shown:find("\27"))
  end)
end)
