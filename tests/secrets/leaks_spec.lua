local Project = require("tests.cli.project")
local json = require("moonherd.core.json")

local PLACEHOLDER = require("moonherd.secrets.known").PLACEHOLDER
local SECRET = "walnut4711"
local HEAD = [[
local std, host = require("moonherd.stdlib"), herd.get_target("web1")
local plain = "walnut" .. 4711
]]
---Prints the secret in several ways, and a number that must show beside it.
local ECHO = [[
local result = host:run_command(
  "echo $((6 * 7))7; cat kept; echo; sed 's/nut/\27[1m&/' kept | tr -d '\\n' >&2; "
    .. "head -c 4 kept; sleep 0.05; tail -c +5 kept; exit 3", { catch_errors = true })
assert(result.stdout == "427\n" .. plain .. "\n" .. plain, "a plan reads a Result whole")
host:apply(std.file(os.getenv("PWD") .. "/kept", { content = "none\n", mode = "0644" }))
print(result.stdout)
herd.out.message({ [plain] = plain })
herd.log.warn(plain)
herd.play({ targets = host, gather_facts = "never", tasks = { { name = plain, "true " .. plain } } })
herd.fail_plan("no " .. plain, "shop/" .. plain, { word = plain })
]]
local RECORDS = "--events events --otlp otlp --report report --log-file log"

---How the secret gets into the run: the plan's Lua, and what else it needs.
local DELIVERIES = {
  ["in env_vars"] = { 'host:run_command("true", { env_vars = { K = herd.sensitive(plain) } })' },
  ["under a secret's name"] = { 'host:run_command("true", { env_vars = { DB_PASSWORD = plain } })' },
  ["joined to other text"] = {
    'host:run_command("cat", { stdin = "k=" .. herd.sensitive(plain) })',
  },
  ["in a table"] = { "herd.sensitive({ list = { plain } })" },
  ["made by map"] = { "herd.sensitive(plain:upper()):map(string.lower)" },
  ["as output that nobody reads"] = { 'host:run_command("cat kept", { sensitive = true })' },
  ["as a task's _sensitive"] = {
    'host:run_task("shop::make")',
    files = { ["tasks/make.sh"] = '#!/bin/sh\nprintf \'{"_sensitive": "%s"}\' "$(cat kept)"\n' },
  },
  ["as a password of another host"] = {
    "",
    inventory = "targets: [{ name: far, config: { ssh: { password: walnut4711 } } }]",
  },
  ["as a variable with a secret's name"] = {
    "assert(host.vars.db_password)",
    inventory = "vars: { db_password: walnut4711 }",
  },
  ["as a password flag"] = { "", flags = "--sudo-password $(cat kept)" },
}

describe("a secret #plain", function()
  for name, delivery in pairs(DELIVERIES) do
    it("is in nothing that is shown or recorded when it comes " .. name, function()
      local project = Project.new(delivery.files)
      project:write("p.lua", Project.plan(HEAD .. delivery[1] .. "\n" .. ECHO))
      project:write("inventory.yaml", project:read("inventory.yaml") .. (delivery.inventory or ""))
      for _, form in ipairs({ "--verbose", "--stream", "--format json" }) do
        project:write("kept", SECRET)
        local line = "moonherd plan run p.lua %s %s %s >terminal 2>&1; moonherd runs show last >run"
        project:sh(line:format(form, RECORDS, delivery.flags or ""))
        assert.matches("no Sensitive", project:read("terminal"))
        assert.matches("no Sensitive", project:read("run"))
        assert.matches("427", project:read("events"))
        assert.matches("427", project:read("report"))
        local holders = project:sh("grep -rl --exclude=inventory.yaml " .. SECRET .. " . ~")
        assert.equal("", holders.stdout, form)
      end
    end)
  end

  it("leaves alone what only tells of one, and a task's undeclared parameters", function()
    local project = Project.new({ ["tasks/say.sh"] = '#!/bin/sh\necho "$PT_token_file $PT_app"\n' })
    local run = project:sh("moonherd task run shop::say token_file=/etc/key app=nginx -t web1")
    assert.matches("/etc/key nginx", run.stdout)
  end)

  it("is masked when it is a number, unless that counts tokens", function()
    local project = Project.new({
      ["tasks/say.sh"] = '#!/bin/sh\necho "pw $PT_password of $PT_max_tokens"\n',
      ["p.lua"] = [[
        local herd = require("moonherd")
        return herd.plan({ parameters = { db_password = "Any" }, run = function(params)
          herd.run_command("echo " .. params.db_password, "web1")
          return { pin = params.db_password, other = 155667788 }
        end })]],
    })
    local run = project:sh("moonherd task run shop::say password=918273 max_tokens=4096 -t web1")
    assert.matches("pw Sensitive %[value redacted%] of 4096", run.stdout)
    local value = project:json({ "plan", "run", "p.lua", "db_password=55667788" })
    assert.same({ pin = PLACEHOLDER, other = 155667788 }, value)
    project:sh("moonherd plan run p.lua db_password=55667788 -v >terminal 2>&1 " .. RECORDS)
    assert.matches("echo Sensitive", project:read("events"))
    assert.equal("", project:sh("grep -rlw --exclude=p.lua 55667788 . ~").stdout)
  end)

  it("spares our own words and the names of targets in JSON, but not a host's output", function()
    local project = Project.new()
    local run = project:sh(
      [[
      moonherd command run 'printf $A_TOKEN; printf $B_TOKEN >&2' -t web1 --format json --events events \
        --env-var A_TOKEN=success --env-var B_TOKEN=web1 --env-var C_TOKEN=command --env-var D_TOKEN=start]]
    )
    local item = json.decode(run.stdout).items[1]
    assert.same({ "web1", "command", "success" }, { item.target, item.action, item.status })
    assert.same({ PLACEHOLDER, PLACEHOLDER }, { item.value.stdout, item.value.stderr })
    local events = project:read("events")
    assert.matches('"type":"node_start"[^\n]*"target":"web1"', events)
    assert.matches('"success":%["web1"%]', events)
    assert.matches('"hosts":%[{"status":"success","target":"web1"}%]', events)
    assert.same({ { target = "web1", status = "success" } }, project:json({ "runs", "show" }).hosts)

    project:write("inventory.yaml", "targets: [ubuntu1]\nconfig: {ssh: {sudo-password: ubuntu}}")
    assert.same({ "ubuntu1" }, project:json({ "inventory", "show" }).targets)
    assert.equal("ubuntu1", project:json({ "inventory", "show", "--detail" }).targets[1].name)
  end)

  it("is masked in JSON when a colour code splits it, in short and in long output", function()
    local project = Project.new()
    local run = project:sh(
      [[
      moonherd command run 'echo $PASSWORD | grep --color=always nut | tee /dev/stderr; seq 50000' \
        -t web1 --env-var PASSWORD=walnut4711 --format json --stream --events events 2>/dev/null]]
    )
    assert.equal(PLACEHOLDER .. "\n", json.decode(run.stdout).items[1].value.stderr)
    assert.not_matches("Knut", run.stdout)
    assert.not_matches("Knut", project:read("events"))
  end)

  it("is encrypted in a stack's state, also as plain text, and is read back whole", function()
    local project = Project.new({
      ["site.lua"] = [[
        local herd, std = require("moonherd"), require("moonherd.stdlib")
        local plain = herd.sensitive("walnut" .. 4711):unwrap()
        return herd.stack({ declare = function(stack)
          local conf = os.getenv("PWD") .. "/conf"
          stack:add("line", std.line(conf, { line = "key=" .. plain, create = true }), { on = "web1" })
          stack:add("echo", std.command("echo " .. plain), { on = "web1" })
          return { word = plain, [plain] = 1 }
        end })]],
    })
    local up =
      project:sh("moonherd stack up site.lua --yes && moonherd stack export site.lua >export")
    assert.equal(0, up.status, up.stderr)
    assert.equal("./conf\n", project:sh("grep -rl " .. SECRET .. " . ~").stdout)
    assert.equal(0, project:sh("moonherd stack preview site.lua --expect-no-changes").status)
    assert.not_matches(SECRET, project:sh("moonherd stack output site.lua").stdout)
    assert.matches(SECRET, project:sh("moonherd stack output site.lua --show-secrets").stdout)
  end)
end)
