local files = require("tests.support.files")
local herd = require("moonherd")
local http_server = require("tests.support.http_server")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local resources = require("tests.support.resources")
local stacks = require("tests.support.stacks")
local std = require("moonherd.stdlib")
local targets = require("tests.stdlib.content.targets")

local apply = resources.apply
local failure = resources.failure

local BYTES = "one\0two\r\n"
local SHA256 = herd.sha256(BYTES)

describe("std.download #plain", function()
  local hosts, server, mirror, dir, processes

  local function answer(request)
    if request.path:find("^/private") then
      processes = processes .. io.popen("cat /proc/[0-9]*/cmdline 2>/dev/null"):read("a")
    end
    local location = ({ ["/private/a"] = "b?c=[1]", ["/private/b?c=[1]"] = mirror.url .. "/file" })[request.path]
    if location then
      return 302, "", "Location: " .. location .. "\r\n"
    end
    return request.path == "/file" and 200 or 404, BYTES, "Connection: close\r\n"
  end

  local function download(properties)
    properties.url = properties.url or server.url .. "/file"
    properties.sha256 = properties.sha256 or SHA256
    return std.download(dir .. "/f", properties)
  end

  setup(function()
    needs.root()
    hosts = targets.http_clients()
    hosts["the controller"] = targets.without("curl", "wget")
  end)

  before_each(function()
    dir = files.directory()
    processes = ""
    server = http_server.start(answer)
    mirror = http_server.start(answer)
    for _, host in pairs(hosts) do
      host.runtime:part(require("moonherd.io.download").new_cache).bytes = {}
    end
  end)

  after_each(function()
    server.stop()
    mirror.stop()
    stacks.close_all()
  end)

  for _, client in ipairs({ "curl", "wget", "BusyBox", "the controller" }) do
    describe("through " .. client, function()
      it("goes through its life" .. (client == "curl" and "" or " #long"), function()
        local path = dir .. "/" .. resources.HOSTILE
        resources.lifecycle(hosts[client], {
          resource = std.download(path, {
            url = server.url .. "/file",
            sha256 = SHA256:upper(),
            mode = "0750",
            owner = "daemon",
          }),
          snapshot = function()
            return resources.snapshot(dir)
          end,
          absent = function()
            assert.same({}, files.list(dir))
          end,
          present = function()
            assert.same({ [resources.HOSTILE] = BYTES }, files.read_tree(dir))
            assert.equal("750 daemon\n", process.check({ "stat", "-c", "%a %U", path }))
          end,
          drifts = {
            function()
              files.append(path, "drift")
            end,
            function()
              process.check({ "chmod", "600", path })
            end,
          },
        })
        assert.equal(client == "the controller" and 1 or 2, #server.requests)
      end)

      it("keeps the old file when the checksum or the status is wrong", function()
        files.write(dir .. "/f", "old")
        assert.matches(
          "has the SHA%-256 " .. SHA256,
          failure(hosts[client], download({ sha256 = ("0"):rep(64) }))
        )
        assert.matches(
          "status 404",
          failure(hosts[client], download({ url = server.url .. "/none" }))
        )
        assert.same({ f = "old" }, files.read_tree(dir))
      end)

      it("gives credentials only to their server, and to no process list", function()
        local result = apply(
          hosts[client],
          download({
            url = server.url:gsub("//", "//me:hunter2@") .. "/private/a",
            headers = { ["Private-Token"] = herd.sensitive('t0ken "\\ x') },
          })
        )
        assert.equal(BYTES, files.read(dir .. "/f"))
        assert.equal(2, #server.requests)
        for _, request in ipairs(server.requests) do
          assert.equal("Basic bWU6aHVudGVyMg==", request.headers.authorization)
          assert.equal('t0ken "\\ x', request.headers["private-token"])
        end
        assert.is_nil(mirror.requests[1].headers.authorization)
        assert.is_nil(mirror.requests[1].headers["private-token"])
        assert.matches("busted", processes)
        local shown = processes .. herd.json.encode(result.resources)
        assert.is_nil(shown:find("hunter2") or shown:find("t0ken"))
      end)
    end)
  end

  it("tries again after a passing fault", function()
    local flaky
    flaky = http_server.start(function()
      return #flaky.requests == 1 and 503 or 200, BYTES
    end)
    finally(flaky.stop)
    apply(hosts.curl, download({ url = flaky.url }))
    assert.equal(BYTES, files.read(dir .. "/f"))
  end)

  it("feeds an archive, and fetches nothing in a dry run", function()
    local tar = process.check("tar c a", { cwd = files.directory({ a = "1" }) })
    local releases = http_server.start(function()
      return 200, tar
    end)
    finally(releases.stop)
    local list = {
      download({ url = releases.url, sha256 = herd.sha256(tar) }),
      std.archive(dir .. "/app", { remote_source = dir .. "/f" }),
    }
    assert.equal("changed changed", resources.statuses(apply(hosts.curl, list, { noop = true })))
    assert.same({}, releases.requests)
    apply(hosts.curl, list)
    assert.equal("1", files.read(dir .. "/app/a"))
  end)

  it("refuses a bad declaration, and two that disagree", function()
    for why, properties in pairs({
      ["64 hexadecimal"] = { sha256 = "abc" },
      ["must begin with http"] = { url = "file:///etc/hosts" },
      ["one line"] = { headers = { A = "b\nC: d" } },
    }) do
      assert.error_matches(function()
        download(properties)
      end, why)
    end
    assert.matches(
      "disagree on 'sha256'",
      failure(hosts.curl, { download({}), download({ sha256 = ("0"):rep(64) }) })
    )
    assert.same({}, server.requests)
  end)

  it("is created, mended and destroyed by a stack", function()
    local world = stacks.open()
    local function declare(stack)
      stack:add("tool", download({}), { on = "a" })
    end
    assert.equal("create tool", stacks.steps(world.preview(declare)))
    world.up()
    files.write(dir .. "/f", "drift")
    world.stack:refresh()
    world.up()
    assert.equal(BYTES, files.read(dir .. "/f"))
    world.stack:destroy()
    assert.same({}, files.list(dir))
  end)
end)
