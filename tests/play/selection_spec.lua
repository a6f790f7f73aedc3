local Project = require("tests.cli.project")

describe("choosing steps", function()
  local project = Project.new({
    ["plans/script.lua"] = 'require("moonherd").out.message("it ran")',
    ["plans/steps.yaml"] = "steps: [{ message: it ran }]",
    ["plans/calls_script.lua"] = 'require("moonherd").run_plan("shop::script")',
    ["plans/calls_rollout.yaml"] = "steps: [{ plan: shop::rollout }]",
    ["plans/rollout.lua"] = 'require("release")',
    ["lib/release.lua"] = [[require("moonherd").play({
      targets = "db", gather_facts = false, tasks = { { "true", name = "x", tags = "x" } } })]],
  })

  for _, flag in ipairs({ "--tags", "--skip-tags", "--start-at-task" }) do
    local function run(plan)
      local ran = project:run({ "plan", "run", plan, flag, "x" })
      return ran.status, ran.stdout .. ran.stderr
    end

    it("with " .. flag .. " is refused for a plan that can run no play", function()
      for _, plan in ipairs({ "shop::script", "shop::steps" }) do
        local status, output = run(plan)
        assert.equal(1, status)
        assert.matches(flag .. " chooses the steps of plays, and " .. plan, output, 1, true)
        assert.not_matches("it ran", output)
      end
    end)

    it("with " .. flag .. " fails a run that turns out to have no play", function()
      local status, output = run("shop::calls_script")
      assert.equal(1, status)
      assert.matches(flag .. " had no effect", output, 1, true)
    end)

    it("with " .. flag .. " reaches a play in another plan's library", function()
      assert.equal(0, (run("shop::calls_rollout")))
    end)
  end
end)
