local Project = require("tests.cli.project")
local files = require("tests.support.files")
local process = require("tests.support.process")

local GATE = "until [ -e go ]; do sleep 0.02; done"

local function plan_in_terminal(body, after)
  local project = Project.new({ ["p.lua"] = Project.plan(body) })
  return project:terminal("trap : INT; moonherd plan run p.lua; " .. (after or "")), project
end

describe("on a terminal", function()
  it("folds equal output, puts failures last and says how to retry", function()
    local project = Project.new({ ["s.sh"] = "#!/bin/sh\n! mkdir once 2>/dev/null && echo same" })
    local terminal <close> = project:terminal("moonherd script run s.sh -t db,web -c 1")
    assert.equal(1, terminal:wait())
    assert.equal(
      [[
Finished on web[1:3] (3):
  same
Failed on db1:
  The command failed with exit code 1

Successful on 3 targets: web[1:3]
Failed on 1 target: db1
Ran on 4 targets in N sec
To retry 1 target: moonherd script run s.sh --rerun failure -c 1
[ended]
]],
      (terminal:screen():gsub("%d+%.%d%d", "N"))
    )
    assert.matches("\27%[31mFailed", terminal:screen(true))
  end)

  it("uses no colour under NO_COLOR", function()
    local terminal <close> = Project.new():terminal("NO_COLOR=1 moonherd command run false -t db")
    terminal:wait()
    assert.matches("^Failed on db1", terminal:screen(true))
    assert.not_matches("\27", terminal:screen(true))
  end)

  it("shows live progress, and leaves none behind", function()
    local project =
      Project.new({ ["s.sh"] = "#!/bin/sh\nmkdir once 2>/dev/null && exit 1\n" .. GATE })
    local terminal <close> = project:terminal("moonherd script run s.sh -t web -c 1")
    terminal:wait_for("0/3 done · 1 failed · 1 running\n  waiting for web2 %d+s")
    project:write("go", "")
    terminal:wait()
    assert.matches("^Finished on web2, web3", terminal:screen())
    assert.not_matches("running", terminal:screen())
  end)

  it("lets no output move the cursor, streamed or not", function()
    local project = Project.new({ ["s.sh"] = "#!/bin/sh\nprintf 'a\\033[H\\033[2J\\033c\\rb'" })
    local command = "moonherd script run s.sh -t db"
    local terminal <close> =
      project:terminal(("echo top; %s; %s --stream"):format(command, command))
    terminal:wait()
    local shown = [[a\x1B[H\x1B[2J\x1Bc]]
    assert.matches("top\nFinished on db1:\n  " .. shown .. "\n  b\n", terminal:screen(), 1, true)
    assert.matches("[db1] out: " .. shown .. "\n[db1] out: b\n", terminal:screen(), 1, true)
  end)

  it("shows the steps of parallelize as one", function()
    local terminal <close> = plan_in_terminal(
      'herd.parallelize(herd.get_targets("web"), function(t) t:run_command("true") end)'
    )
    terminal:wait()
    assert.matches("^✓ command 'true'  3 targets, [%d.]+ sec\n✓ plan p.lua", terminal:screen())
  end)

  it("holds still during a prompt, while the work goes on", function()
    local terminal <close>, project = plan_in_terminal(([[
      herd.background(function() herd.run_command(%q, "db") print("meanwhile") io.open("said", "w"):close() end)
      herd.without_default_logging(function() herd.run_command("until [ -e ask ]; do sleep 0.02; done", "db") end)
      return herd.prompt("Name", { default = "x" })]]):format(GATE))
    terminal:wait_for("1 running")
    project:write("ask", "")
    terminal:wait_for("Name")
    terminal:type("Ad")
    project:write("go", "")
    project:wait_for("said")
    assert.equal("Name [x]: Ad\n", terminal:wait_for("Ad"))
    terminal:enter("a")
    terminal:wait()
    assert.matches('^Name %[x%]: Ada\n.*meanwhile\n.*"Ada"', terminal:screen())
  end)

  it("asks a menu until the answer is on it, and hides a secret", function()
    local terminal <close> = plan_in_terminal([[
      local size = herd.prompt("Size", { menu = { "small", "large" } })
      return size .. #herd.prompt("Key", { sensitive = true }):unwrap()]])
    terminal:wait_for("^%(1%) small\n%(2%) large\nSize:")
    terminal:enter("3")
    terminal:wait_for("Type one of 1, 2")
    terminal:enter("2")
    terminal:wait_for("Key:")
    terminal:enter("hunter2")
    terminal:wait()
    assert.matches('Key:\n.*"large7"', terminal:screen())
    assert.not_matches("hunter", terminal:screen())
  end)

  it("turns echo back on after Ctrl-C at a password", function()
    local terminal <close> =
      plan_in_terminal('herd.prompt("Key", { sensitive = true })', "echo $?; stty -a")
    terminal:wait_for("Key:")
    terminal:press("C-c")
    terminal:wait()
    assert.matches("Stopped by SIGINT\n130\n.* echo ", terminal:screen())
  end)

  it("restores the terminal when a second Ctrl-C leaves a busy plan", function()
    local terminal <close>, project = plan_in_terminal(
      [[
      herd.background(function() herd.prompt("Key", { sensitive = true }) end)
      herd.sleep(0)
      local file = io.open("pid", "w")
      file:write(require("luv").os_getpid()):close()
      io.open("up", "w"):close()
      while true do end]],
      "echo $?; stty -a"
    )
    project:wait_for("up")
    local pid = math.tointeger(tonumber(project:read("pid")))
    require("luv").kill(pid, "sigint")
    process.wait_until(function() -- Two signals that are pending together arrive as one.
      return files.read(("/proc/%d/status"):format(pid)):find("ShdPnd:%s*0+\n")
    end)
    terminal:press("C-c")
    terminal:wait()
    assert.matches("130\n.* echo ", terminal:screen())
  end)
end)
