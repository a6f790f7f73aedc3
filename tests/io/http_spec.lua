local files = require("tests.support.files")
local herd = require("moonherd")
local http = require("moonherd.io.http")
local http_server = require("tests.support.http_server")
local process = require("tests.support.process")

describe("HTTP", function()
  local server, client

  local function get(path, opts)
    opts = opts or {}
    opts.url, opts.proxy = opts.url or server.url .. path, ""
    return http.request(client, opts)
  end

  before_each(function()
    client = http.client(1)
    server = http_server.start(function(request)
      if request.path == "/moved" then
        return 302, "", "Location: /\r\n"
      elseif request.path == "/crowded" then
        return 200, "", ("a: b\r\n"):rep(tonumber(request.body))
      elseif request.path == "/wide" then -- 8 KiB in each header.
        return 200, "", ("a: " .. ("b"):rep(8187) .. "\r\n"):rep(tonumber(request.body))
      elseif request.path ~= "/silent" then
        return 200, request.body, "X-Twice: a\r\nx-twice: b\r\n"
      end
    end)
  end)

  after_each(function()
    client:close()
    server.stop()
  end)

  it("carries bytes and headers both ways", function()
    local body = ("a\0\255"):rep(400000)
    local reply = assert(get("/", { method = "PUT", body = body, headers = { ["X-Id"] = 7 } }))
    assert.same({ 200, "a, b" }, { reply.status, reply.headers["x-twice"] })
    assert.is_true(reply.body == body)
    assert.same({ "PUT", "7" }, { server.requests[1].method, server.requests[1].headers["x-id"] })
  end)

  it("keeps a client's requests on its own one connection", function()
    local fresh = herd.parallelize({ 1, 2, 3 }, function()
      return assert(get("/", { body = "" })).connected
    end)
    assert.same({ true, false, false }, fresh)
    local other <close> = http.client(1)
    assert(http.request(other, { url = server.url, proxy = "" }))
    assert.same({ 1, 2 }, { server.requests[3].connection, server.requests[4].connection })
  end)

  it("follows no redirect, and speaks nothing but HTTP", function()
    assert.equal(302, get("/moved").status)
    assert.is_nil((get("", { url = "file://" .. files.write(files.scratch() .. "/x", "x") })))
  end)

  it("names why it failed", function()
    assert.equal("limit", select(3, get("/", { body = ("x"):rep(101), limit = 100 })))
    assert.equal(100, #get("/", { body = ("x"):rep(100), limit = 100 }).body)
    assert.equal("limit", select(3, get("/crowded", { body = "1001" })))
    assert.equal(200, get("/crowded", { body = "990" }).status)
    assert.equal("limit", select(3, get("/wide", { body = "33" })))
    assert.equal(200, get("/wide", { body = "31" }).status)
    assert.equal("timeout", select(3, get("/silent", { timeout = 0.05 })))
    assert.equal("timeout", select(3, get("/silent", { timeout = 0.0001 })))
    assert.equal(
      "connect",
      select(3, get("", { url = "http://127.0.0.1:" .. process.free_port() }))
    )
  end)

  it("refuses a header that would become two", function()
    assert.error_matches(function()
      get("/", { headers = { A = "b\r\nC: d" } })
    end, "line break")
    assert.same({}, server.requests)
  end)

  it("hangs up when cancelled, and fails what runs when its client closes", function()
    local function start_silent(count)
      local future = herd.background(function()
        return (select(2, get("/silent")))
      end)
      repeat
        herd.sleep(0.002)
      until #server.requests == count
      return future
    end
    start_silent(1):cancel()
    repeat
      herd.sleep(0.002)
    until server.hangups == 1
    local future = start_silent(2)
    client:close()
    assert.matches("aborted", future:wait())
  end)

  it("checks certificates unless told not to", function()
    local directory, port = files.directory(), process.free_port()
    process.check(
      "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert "
        .. "-subj /CN=test -addext subjectAltName=IP:127.0.0.1",
      { cwd = directory }
    )
    local tls = process.start(
      "exec openssl s_server -www -cert cert -key key -accept 127.0.0.1:" .. port,
      { cwd = directory }
    )
    finally(function()
      tls:stop()
    end)
    process.wait_for_port(port, tls)
    local url, cacert = "https://127.0.0.1:" .. port, directory .. "/cert"
    assert.equal("tls", select(3, get("", { url = url })))
    assert.equal("tls", select(3, get("", { url = "https://localhost:" .. port, cacert = cacert })))
    assert.equal(200, get("", { url = url, verify = false }).status)
    assert.equal(
      files.read(cacert),
      get("", { url = url, cacert = cacert, certificate = true }).certificate
    )
  end)
end)
