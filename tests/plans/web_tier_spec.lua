local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local systemd = require("tests.support.systemd")

describe("plans/web_tier.lua, on a new Debian #long #plain", function()
  local host

  ---Gives the exit status, which is 2 if something changed, and the output.
  local function run(...)
    local plan = files.root .. "/plans/web_tier.lua"
    local words = { "plan", "run", plan, "-t", "podman://" .. host.id, "--detailed-exitcodes", ... }
    local ended = process.moonherd(words, { env = host.env, timeout = 600 })
    return ended.status, ended.stdout .. ended.stderr
  end

  local function ends_with(expected, ...)
    local status, output = run(...)
    assert.equal(expected, status, output)
    return output
  end

  local function visit()
    return host:sh("curl -fsS http://127.0.0.1/")
  end

  local function pids()
    return {
      nginx = host:show("nginx", "MainPID"),
      shop = host:show("shop", "MainPID"),
      postgresql = host:show("postgresql@15-main", "MainPID"),
    }
  end

  setup(function()
    host = systemd.start_copy_of(needs.provided("debian"):match("^(.*)/etc/"))
  end)

  teardown(function()
    if host then
      host:stop()
    end
  end)

  it("has a dry run that changes nothing", function()
    ends_with(2, "--noop")
    host:sh("! test -e /etc/nginx && ! test -e /opt/shop && ! id shop")
  end)

  it("serves a page from the database, and a second run changes nothing", function()
    ends_with(2)
    assert.equal("Hello, visitor 1", visit())
    assert.equal("50", host:sh("cd /; runuser -u shop -- psql -Atc 'show max_connections'"))
    local before = pids()
    ends_with(0, "--noop")
    ends_with(0)
    assert.same(before, pids())
  end)

  it("restarts only the application for a new greeting", function()
    local before = pids()
    ends_with(2, "greeting=Welcome")
    assert.equal("Welcome, visitor 2", visit())
    local after = pids()
    assert.same({ before.nginx, before.postgresql }, { after.nginx, after.postgresql })
  end)

  it("keeps the site as it was if nginx rejects the new one", function()
    local site = host.root .. "/etc/nginx/sites-available/shop"
    local before = files.read(site)
    assert.matches("client_max_body_size", ends_with(1, "greeting=Welcome", "max_upload=lots"))
    assert.equal(before, files.read(site))
    assert.equal("Welcome, visitor 3", visit())
  end)

  it("mends what has drifted", function()
    host:sh([[
      systemctl stop postgresql@15-main
      systemctl disable --now nginx
      rm /etc/nginx/sites-enabled/shop
      echo 'raise SystemExit' >/opt/shop/psycopg2.py]])
    ends_with(2)
    assert.equal("Hello, visitor 4", visit())
    assert.same({ "shop.py" }, { host:sh("ls /opt/shop") })
    ends_with(0)
  end)
end)
