local Project = require("tests.cli.project")
local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

describe("a controller whose disk is full #plain", function()
  local project, elsewhere

  local function fill()
    process.run("cat /dev/zero >filler", { cwd = project.directory })
  end

  ---Runs work that leaves its mark on another disk.
  local function work(...)
    local marks = files.write(elsewhere .. "/marks", "")
    local run = project:run({ "command", "run", "echo >>" .. marks, "-t", "web", ... })
    assert.equal("\n\n\n", files.read(marks), run.stderr)
    assert.matches("Successful on 3 targets", run.stdout)
    assert.not_matches("%.lua:%d", run.stderr)
    return run
  end

  before_each(function()
    needs.root()
    project, elsewhere = Project.new(), files.directory()
    local tree = files.read_tree(project.directory)
    process.check({ "mount", "-t", "tmpfs", "-o", "size=1m,mode=755", "small", project.directory })
    files.write_tree(project.directory, tree)
  end)

  it("does the work, and says what it could not record", function()
    fill()
    local run = work()
    assert.equal(0, run.status)
    assert.matches("Cannot save the rerun file.*[Nn]o space", run.stderr)
    assert.matches("not in the history", run.stderr)
    assert.matches("[Nn]o space", work("--log-file", "log", "--no-save-rerun").stderr)
  end)

  it("names each file that was asked for and is not whole, and fails", function()
    fill()
    for _, kind in ipairs({ "events", "otlp", "report" }) do
      local run = work("--" .. kind, kind)
      assert.equal(1, run.status)
      assert.matches("Could not write %S*" .. kind .. ": no space", run.stderr)
    end
  end)

  it("offers no earlier run's hosts for a retry, and keeps its history", function()
    project:json({ "runs", "list" })
    project:run({ "command", "run", "false", "-t", "db" })
    fill()
    work()
    os.remove(project.directory .. "/filler")
    local retry = project:run({ "command", "run", "true", "--rerun", "failure" })
    assert.matches("no earlier run", retry.stderr)
    local runs = project:json({ "runs", "list" }).runs
    assert.matches("false %-t db", runs[#runs].command)
  end)

  it("fails a download, and keeps the earlier copy whole", function()
    files.write_tree(elsewhere, { file = "old", ["tree/file"] = "old" })
    local function download(name)
      return project:run({ "file", "download", elsewhere .. "/" .. name, "saved", "-t", "db" })
    end
    for _, name in ipairs({ "file", "tree" }) do
      assert.equal(0, download(name).status)
      local before = files.read_tree(project.directory .. "/saved")
      files.write(elsewhere .. (name == "tree" and "/tree" or "") .. "/file", ("x"):rep(2 << 20))
      local run = download(name)
      assert.equal(1, run.status)
      assert.matches("[Nn]o space", run.stdout)
      assert.same(before, files.read_tree(project.directory .. "/saved"))
    end
  end)

  it("is not filled by a download", function()
    process.check({ "mount", "-o", "remount,size=64m", project.directory })
    process.check(
      "mkdir tree && truncate -s 63M file && truncate -s 31M tree/a",
      { cwd = elsewhere }
    )
    for _, name in ipairs({ "file", "tree" }) do
      local run = project:run({ "file", "download", elsewhere .. "/" .. name, "saved", "-t", "db" })
      assert.matches("no space but the disk's last 3355443 bytes", run.stdout)
      assert.same({}, files.read_tree(project.directory .. "/saved"))
    end
  end)
end)
