local Project = require("tests.cli.project")
local Runtime = require("moonherd.runtime")
local Session = require("moonherd.repl.session")
local completion = require("moonherd.repl.read.completion")

describe("the REPL's completion #plain", function()
  local session

  setup(function()
    local project = Project.new({
      ["plans/ship.lua"] = Project.plan(""),
      ["tasks/greet.sh"] = "",
      ["tasks/greet.json"] = '{"parameters": {"who": {}}}',
    })
    local runtime = Runtime.new({ project = project.directory })
    runtime:make_default()
    session = Session.new({ runtime = runtime, herd = require("moonherd") }, false)
    session.scope:run([[
      local db = herd.get_target("db1")
      local set = herd.result_set({ herd.result(db) })
      local function explode() error("called") end
    ]])
  end)

  for typed, expected in pairs({
    ["x = expl"] = "explode(",
    ["herd.run_c"] = "run_command(",
    ["herd.json.enc"] = "encode(",
    ["db:reb"] = "reboot(",
    ["db.vars.r"] = "role",
    ["db.r"] = "",
    ["set.error"] = "error_set",
    ["set[1].exit"] = "exit_code",
    ["set.first.target:run_s"] = "run_script(",
    ['herd.run_command("a, b", "web").first.stde'] = "stderr",
    ["explode()."] = "",
    ["std.sys"] = "sysctl",
    ['herd.run_command("a \\" (", "web", { ti'] = "timeout = ",
    ['db:run_command("x", { cwd = "/", run_'] = "run_as = ",
    ['db:run_command("x", { cwd = expl'] = "explode(",
    ["herd.shield(f, { "] = "timeout = ",
    ["herd.play({\n  tasks = { { notif"] = "notify = ",
    ['std.file("/x", { own'] = "owner = ",
    ['herd.run_command("x", "web,!d'] = "db db1",
    ['herd.play({ targets = "d'] = "db db1",
    ['herd.run_command("d'] = "",
    ['herd.pool():allocate({ placement = "b'] = "bin_packing",
    ['herd.run_plan("shop'] = "shop::ship",
    ['herd.run_plan("shop::ship", { t'] = "targets = ",
    ['db:run_task("shop'] = "shop::greet",
    ['herd.run_task("shop::greet", "db", { '] = "who = ",
    [":fa"] = "failed",
    [":use web,&d"] = "db db1",
    [":help run_com"] = "run_command",
    ["!herd"] = "",
  }) do
    it(("offers '%s' for %q"):format(expected, typed), function()
      assert.equal(expected, table.concat(select(2, completion.complete(session, typed)), " "))
    end)
  end

  it("adds what the choices have in common", function()
    assert.equal("get", (completion.complete(session, "herd.get_tar")))
  end)
end)
