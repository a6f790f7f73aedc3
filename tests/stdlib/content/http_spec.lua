local files = require("tests.support.files")
local herd = require("moonherd")
local http_server = require("tests.support.http_server")
local process = require("tests.support.process")
local resources = require("tests.support.resources")
local stacks = require("tests.support.stacks")
local std = require("moonherd.stdlib")
local targets = require("tests.stdlib.content.targets")

local apply = resources.apply
local failure = resources.failure
local statuses = resources.statuses

describe("std.http #plain", function()
  local hosts, server, page

  ---The server gives the file `page`, and status 503 while there is none.
  local function answer(request)
    if request.path == "/moved" then
      return 301, "", "Location: /\r\n"
    elseif request.path == "/slow" then
      return #server.requests < 3 and 503 or 200, ""
    elseif request.path == "/private" then
      return request.headers.token == "t0ken" and 204 or 401, ""
    elseif request.path ~= "/silent" then
      return files.exists(page) and 200 or 503, files.exists(page) and files.read(page) or ""
    end
  end

  local function check(path, properties)
    properties.timeout = properties.timeout or 0
    return std.http(server.url .. path, properties)
  end

  setup(function()
    hosts = targets.http_clients()
  end)

  before_each(function()
    page = files.directory() .. "/page"
    server = http_server.start(answer)
  end)

  after_each(function()
    server.stop()
    stacks.close_all()
  end)

  for _, client in ipairs({ "curl", "wget", "BusyBox" }) do
    describe("through " .. client, function()
      it("judges the status and the body", function()
        local host = hosts[client]
        assert.matches("the status is 503", failure(host, check("/", {})))
        apply(host, check("/", { status = { 200, 503 } }))
        files.write(page, '{"up": [true]}')
        assert.is_false(apply(host, check("/moved", { body = '"up": [true]' })).changed)
        apply(host, check("/moved", { status = 301 }))
        assert.matches("lacks the text", failure(host, check("/", { body = "up.. " })))
      end)

      it("waits, and reports no change", function()
        assert.equal("unchanged", statuses(apply(hosts[client], check("/slow", { timeout = 60 }))))
        assert.equal(3, #server.requests)
      end)

      it("says that nothing listens", function()
        local url = "http://127.0.0.1:" .. process.free_port()
        assert.matches(
          "not healthy.*[Cc]onnect",
          failure(hosts[client], std.http(url, { timeout = 0 }))
        )
      end)

      it("gives up on a silent server #long", function()
        assert.matches("not healthy", failure(hosts[client], check("/silent", { timeout = 1 })))
      end)
    end)
  end

  it("sends credentials, unless the client would show them", function()
    local private =
      check("/private", { status = 204, headers = { Token = herd.sensitive("t0ken") } })
    apply(hosts.curl, private)
    apply(hosts.wget, private)
    assert.matches("install curl", failure(hosts.BusyBox, private))
    assert.matches("neither curl nor wget", failure(targets.without("curl", "wget"), private))
  end)

  it("asks once, in its turn, and stops what follows if it fails", function()
    local list = {
      std.file(page, { content = "v2" }),
      check("/", { body = "v2" }),
      check("/", { body = "v3" }),
      std.file(page .. ".after", { content = "" }),
    }
    assert.equal(
      "changed unchanged failed skipped",
      statuses(hosts.curl:apply(list, { catch_errors = true }))
    )
    assert.equal(2, #server.requests)
  end)

  it("fails a dry run only if no change was left out", function()
    local list = { std.file(page, { content = "v2" }), check("/", { body = "v2" }) }
    local result = apply(hosts.curl, list, { noop = true })
    assert.equal("changed unchanged", statuses(result))
    assert.is_true(result.resources[2].uncertain)
    assert.is_false(hosts.curl:apply(list[2], { noop = true, catch_errors = true }).ok)
  end)

  it("checks after each update of a stack", function()
    local world = stacks.open()
    local function declare(content)
      return function(stack)
        local file = stack:add("page", std.file(page, { content = content }), { on = "a" })
        stack:add("health", check("/", { body = "good" }), { on = "a", after = { file } })
      end
    end
    world.preview(declare("good"))
    world.up()
    assert.equal(1, #server.requests)
    local ok, err = pcall(world.up, declare("bad"))
    assert.is_false(ok)
    assert.matches("lacks the text", tostring(err))
    world.stack:destroy()
  end)
end)
