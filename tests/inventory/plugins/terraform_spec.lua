local describe_inventory = require("moonherd.inventory.describe")
local files = require("tests.support.files")
local json = require("moonherd.core.json")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local sensitive = require("moonherd.secrets.sensitive")
local support = require("tests.support.inventory")
local tables = require("moonherd.base.tables")

local refuses = support.refuses

local function state_of(name)
  local instances = { { attributes = { name = name } } }
  local resources = { { type = "vm", name = "web", instances = instances } }
  return json.encode({ version = 4, resources = resources })
end

---The names of the targets that a reference gives.
local function names(herd, reference)
  local defaults = { _plugin = "terraform", dir = "tf", target_mapping = { name = "name" } }
  defaults.resource_type = not (reference and reference.output) and "vm" or nil
  local targets = herd.resolve_references(tables.merge(defaults, reference))
  return table.concat(tables.pluck(targets, "name"), " ")
end

describe("the terraform plugin", function()
  after_each(support.reset)

  local WORKSPACES = {
    ["tf/terraform.tfstate"] = state_of("plain"),
    ["tf/terraform.tfstate.d/prod/terraform.tfstate"] = state_of("prod1"),
    ["tf/terraform.tfstate.d/test/terraform.tfstate"] = state_of("test1"),
    ["tf/.terraform/environment"] = "prod\r\n",
    ["tf/other/environment"] = "default",
  }

  it("reads the selected workspace, and caches each apart", function()
    local herd = support.open(WORKSPACES)
    local cached = { _cache = { ttl = 600 } }
    assert.equal("prod1", names(herd, cached))
    assert.equal("plain", names(herd, { state = "terraform.tfstate" }))
    support.setenv("TF_DATA_DIR", "other")
    assert.equal("plain", names(herd, cached))
    support.setenv("TF_WORKSPACE", "test")
    assert.equal("test1", names(herd, cached))
    support.setenv("TF_WORKSPACE", "tset")
    refuses("has no workspace 'tset'", names, herd)
  end)

  for expected, tree in pairs({
    ["terraform.tfstate is encrypted"] = { ["tf/terraform.tfstate"] = '{"encrypted_data": "AA=="}' },
    ["is not a Terraform state"] = { ["tf/terraform.tfstate"] = "{}" },
    ["keeps its state in the backend 's3'"] = {
      ["tf/terraform.tfstate"] = state_of("stale"),
      ["tf/.terraform/terraform.tfstate"] = '{"backend": {"type": "s3"}}',
    },
  }) do
    it("refuses: " .. expected, function()
      refuses(expected, names, (support.open(tree)))
    end)
  end

  it("keeps sensitive attributes secret, and out of the cache", function()
    local herd, directory = support.open({
      ["inventory.yaml"] = [[
targets:
  _plugin: terraform
  _cache: {ttl: 600}
  dir: .
  resource_type: vm
  target_mapping: {name: name, vars: {zone: zone, join: code, pin: console.0.pin, keys: keys}}
]],
      ["terraform.tfstate"] = [[{"version": 4, "resources": [{"type": "vm", "name": "db", "instances": [{
        "attributes": {"name": "db1", "zone": "north", "code": "walnut47", "console": [{"pin": 81723}], "keys": ["hazel123"]},
        "sensitive_attributes": [
          [{"type": "get_attr", "value": "code"}],
          [{"type": "get_attr", "value": "keys"}, {"type": "index", "value": {"value": "hazel123", "type": "string"}}],
          [{"type": "get_attr", "value": "console"}, {"type": "index", "value": {"value": 0, "type": "number"}}, {"type": "get_attr", "value": "pin"}]
        ]}]}]}]],
    })
    local target, hidden = herd.get_target("db1"), sensitive.PLACEHOLDER
    assert.same(
      { zone = "north", join = "walnut47", pin = 81723, keys = { "hazel123" } },
      sensitive.reveal(target.vars)
    )
    assert.same(
      { zone = "north", join = hidden, pin = hidden, keys = { hidden } },
      describe_inventory.target(target).vars
    )
    assert.same({}, require("moonherd.base.files").list(directory .. "/.moonherd/plugin-cache"))
  end)
end)

describe("the terraform plugin, on states that OpenTofu writes #long", function()
  after_each(support.reset)

  local MAIN = [[
variable "password" {
  default   = "walnut4711"
  sensitive = true
}
resource "terraform_data" "web" {
  count = 2
  input = { name = "${terraform.workspace}${count.index}", login = ["ops", var.password] }
}
module "site" {
  source   = "./site"
  for_each = toset(["eu", "us"])
  name     = each.key
}
output "hosts" { value = [for web in terraform_data.web : { name = web.input.name }] }
output "by_site" { value = { a = { name = "one" }, b = { name = "two" } } }
output "names" { value = ["x1", "x2"] }
output "password" {
  value     = var.password
  sensitive = true
}
]]
  local SITE = 'variable "name" {}\nresource "terraform_data" "web" { input = { name = var.name } }'

  local function applied(settings)
    local executable = needs.provided("opentofu")
    local directory = files.directory({ ["main.tf"] = MAIN .. settings, ["site/main.tf"] = SITE })
    local function tofu(...)
      process.check({ executable, ... }, { cwd = directory, env = { TF_CLI_CONFIG_FILE = "" } })
    end
    tofu("init")
    tofu("apply", "-auto-approve")
    local herd = support.open({})
    local function read(reference)
      local defaults = { _plugin = "terraform", dir = directory, executable = executable }
      return herd.resolve_references(tables.merge(defaults, reference))
    end
    local function matching(pattern, backend)
      local mapping = { name = "input.value.name" }
      local targets = read({ resource_type = pattern, target_mapping = mapping, backend = backend })
      return table.concat(tables.pluck(targets, "name"), " ")
    end
    return matching, read, tofu
  end

  for what, settings in pairs({
    ["by default"] = "",
    ["at the backend's own paths"] = 'terraform {\n backend "local" {\n path = "s/main"\n workspace_dir = "w"\n }\n}',
  }) do
    it("follows the selected workspace " .. what, function()
      local matching, _, tofu = applied(settings)
      assert.equal("default0 default1", matching("^terraform_data"))
      tofu("workspace", "new", "prod")
      tofu("apply", "-auto-approve")
      assert.equal("prod0 prod1", matching("^terraform_data"))
      assert.equal("prod0 prod1", matching("^terraform_data", "remote"))
      tofu("workspace", "select", "default")
      assert.equal("default0 default1", matching("^terraform_data"))
    end)
  end

  it("knows modules, sensitive attributes and outputs", function()
    local matching, read = applied("")
    assert.equal("default0 default1 eu us", matching([[terraform_data\.web]]))
    assert.equal("us", matching([=[^module\.site\["us"\]\.terraform_data\.web]=]))

    local mapping = { name = "input.value.name", vars = { login = "input.value.login" } }
    local login = read({ resource_type = "web.0", target_mapping = mapping })[1].vars.login
    assert.same({ "ops", "walnut4711" }, { login[1], login[2]:unwrap() })

    assert.equal("walnut4711", read({ output = "password" }):unwrap())
    assert.same({ "x1", "x2" }, read({ output = "names" }))
    mapping = { uri = "name" }
    assert.same(
      { { uri = "default0" }, { uri = "default1" } },
      read({ output = "hosts", target_mapping = mapping })
    )
    assert.same(
      { { uri = "one" }, { uri = "two" } },
      read({ output = "by_site", target_mapping = mapping })
    )
    refuses("must hold objects", read, { output = "names", target_mapping = mapping })
    refuses("no output 'host'. Did you mean 'hosts'?", read, { output = "host" })
  end)

  it("refuses an encrypted state, which OpenTofu can still pull", function()
    local matching = applied([[
terraform {
  encryption {
    key_provider "pbkdf2" "key" { passphrase = "a long enough passphrase" }
    method "aes_gcm" "main" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.main }
  }
}
]])
    refuses("terraform.tfstate is encrypted", matching, "web")
    assert.equal("default0 default1", matching("^terraform_data", "remote"))
  end)
end)
