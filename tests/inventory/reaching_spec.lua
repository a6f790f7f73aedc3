local files = require("tests.support.files")
local fleet = require("tests.support.fleet")
local process = require("tests.support.process")

describe("inventories, on real hosts", function()
  local hosts

  setup(function()
    hosts = fleet.start({ hosts = 1 })
  end)

  teardown(function()
    hosts:stop()
  end)

  local function run(tree, ...)
    local directory = files.directory(tree)
    local args = { "command", "run", "id -un", "--project", directory, "--log-level", "trace", ... }
    local ran = process.moonherd(args, { cwd = directory })
    local written = files.read_tree(directory)
    for name in pairs(tree) do
      written[name] = nil
    end
    for _, text in pairs(written) do
      assert.not_matches("ops-secret", text, 1, true)
    end
    assert.not_matches("ops-secret", ran.stdout .. ran.stderr, 1, true)
    return ran
  end

  it("log in and become root as Ansible's variables say", function()
    local ran = run({
      hosts = ("[web]\nw ansible_host=%s ansible_port=%d"):format(hosts.addresses[1], hosts.port),
      ["group_vars/web.yml"] = [[
ansible_user: ops
ansible_password: {_plugin: exec, command: [echo, ops-secret]}
ansible_become: yes
ansible_become_password: "{{ kept_elsewhere }}"
ansible_host_key_checking: no
kept_elsewhere: ops-secret
]],
    }, "-i", "hosts", "-t", "web")
    assert.equal(0, ran.status, ran.stdout .. ran.stderr)
    assert.matches("root", ran.stdout)
  end)

  it("can run again a target whose URI holds its password, without writing that down", function()
    local uri = ("ssh://ops:ops-secret@%s:%d"):format(hosts.addresses[1], hosts.port)
    local ran = run({
      ["inventory.yaml"] = ("targets: [%q]\nconfig: {ssh: {host-key-check: false}}"):format(uri),
      [".rerun.json"] = ('[{"target": %q, "status": "failure"}]'):format(
        uri:gsub(":ops%-secret", "")
      ),
    }, "--rerun", "failure")
    assert.equal(0, ran.status, ran.stdout .. ran.stderr)
  end)
end)
