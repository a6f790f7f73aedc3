local docs = require("tests.support.docs")
local files = require("tests.support.files")
local random = require("tests.support.random")

describe("herd.register_transport", function()
  local herd

  before_each(function()
    herd = require("moonherd").new({ project = files.scratch() })
  end)

  after_each(function()
    herd.close()
  end)

  local function serve(program, opts)
    local connection = {
      exec = function()
        return herd.open_stream(program)
      end,
      alive = function()
        return true
      end,
      close = function() end,
    }
    herd.register_transport("own", {
      connect = function()
        return connection
      end,
    })
    opts = opts or {}
    opts.raw, opts.catch_errors = true, true
    return herd.run_command("anything", "own://a", opts)[1]
  end

  it("streams more through a Lua function than either side holds", function()
    local bytes, pieces = random.new():bytes(1000):rep(3000), {}
    local result = serve(function(io)
      repeat
        local piece = io:read()
        io:write(piece or "")
      until not piece
      io:write("done", "stderr")
      return 3
    end, {
      stdin = bytes,
      on_output = function(piece)
        pieces[#pieces + 1] = piece
      end,
    })
    assert.is_true(result.stdout == bytes)
    assert.same(
      { "done", 3, #bytes + 4 },
      { result.stderr, result.exit_code, #table.concat(pieces) }
    )
  end)

  it("does not know the outcome if that function raises", function()
    local err = serve(function()
      error("the line went dead")
    end).error
    assert.equal("moonherd/outcome-unknown", err.kind)
    assert.matches("the line went dead", err.msg)
  end)

  it("cancels that function when its stream is closed", function()
    local ended
    local result = serve(function()
      ended = not pcall(herd.sleep, 600)
    end, { timeout = 0.05 })
    assert.equal("moonherd/timeout", result.error.kind)
    herd.timeout(60, function()
      while not ended do
        herd.sleep(0.01)
      end
    end)
  end)

  it("runs batches beside other transports, under the one limit", function()
    herd = require("moonherd").new({ project = files.scratch(), concurrency = 2 })
    local directory, sizes = files.scratch(), {}
    herd.register_transport("bus", {
      batch_key = function()
        return ""
      end,
      batch = function(action, targets, _, report)
        sizes[#sizes + 1] = #targets
        files.write(directory .. "/bus", "")
        while not files.exists(directory .. "/local") do
          herd.sleep(0.01)
        end
        for _, target in ipairs(targets) do
          report(target, { value = { did = action.name } })
        end
      end,
    })
    local meet = "touch local; until [ -e bus ]; do sleep .01; done"
    local results =
      herd.run_command(meet, "bus://a,localhost,bus://b", { cwd = directory, timeout = 60 })
    assert.same({ { 2 }, "command", 0 }, { sizes, results[3].value.did, results[2].exit_code })
  end)

  it("refuses a transport that is not one", function()
    assert.error_matches(function()
      herd.register_transport("own", {})
    end, "exactly one of client, connect and batch")
    assert.error_matches(function()
      herd.register_transport("own", { conect = print })
    end, "connect")
  end)

  it("is not loaded, nor any other transport, by a run that has no use for it #plain", function()
    local run = require("tests.support.process").lua([[
      require("moonherd").run_command("true", "ssh://127.0.0.1:1", { catch_errors = true })
      for name in pairs(package.loaded) do print(name) end]])
    assert.matches("transport.ssh", run.stdout)
    for name in
      ("transport.custom transport.client transport.winrm transport.pcp powershell http gss xml"):gmatch(
        "%S+"
      )
    do
      assert.is_nil(run.stdout:match(name))
    end
  end)

  it("has a manual whose examples run #plain", function()
    local project = files.directory({ ["bolt-project.yaml"] = "name: site\n" })
    assert.equal(2, docs.run("docs/hosts/transports.md", { cwd = project }))
  end)
end)
