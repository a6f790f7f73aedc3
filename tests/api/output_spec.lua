local process = require("tests.support.process")

describe("the output functions", function()
  local herd, seen
  local function collect(event)
    seen[#seen + 1] = event
  end

  before_each(function()
    herd, seen = require("moonherd").new(), {}
  end)

  after_each(function()
    herd.close()
  end)

  it("deliver the chosen types until they are unsubscribed", function()
    herd.subscribe(collect, { "message", "log" })
    herd.out.verbose("not chosen")
    herd.log.info("kept")
    herd.unsubscribe(collect, "log")
    herd.log.info("dropped")
    herd.out.message({ true, herd.sensitive("hunter2") })
    assert.same({ 2, "info", "kept" }, { #seen, seen[1].level, seen[1].message })
    assert.equal('[\n  true,\n  "Sensitive [value redacted]"\n]', seen[2].message)
  end)

  it("quieten one future and not its neighbours", function()
    herd.subscribe(collect, "message")
    local other = herd.background(function()
      herd.out.message("loud")
    end)
    herd.without_default_logging(function()
      other:wait()
      herd.out.message("quiet")
    end)
    assert.is_nil(seen[1].quiet)
    assert.is_true(seen[2].quiet)
  end)

  it("give a prompt's default without a terminal, and else raise", function()
    local run = process.lua([[
      local herd = require("moonherd")
      print(herd.prompt("a", { default = "x" }), herd.prompt("b", { menu = { p = 1, q = 2 }, default = 2 }))
      print(select(2, pcall(herd.prompt, "c")).kind)]])
    assert.equal("x\t2\nbolt/no-tty-error\n", run.stdout)
  end)

  it("print nothing from a module, except while asked to", function()
    local run = process.lua([[
      local herd = require("moonherd")
      herd.out.message("before")
      do
        local _ <close> = herd.show_output({ verbose = true })
        herd.run_command("echo hi", "localhost")
      end
      herd.log.error("after")]])
    assert.equal("Finished on localhost:\n  hi\n", run.stdout)
    assert.matches("^Starting: command 'echo hi' on localhost\n.* sec\n$", run.stderr)
  end)
end)
