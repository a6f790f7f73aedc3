local Project = require("tests.cli.project")
local needs = require("tests.support.needs")

local SHELLS = {
  bash = { "bash --norc", 'eval "$(moonherd completion bash)"' },
  zsh = { "zsh -f", 'autoload compinit; compinit -uD; eval "$(moonherd completion zsh)"' },
  fish = {
    "fish --no-config",
    "set fish_autosuggestion_enabled 0; moonherd completion fish | source",
  },
}

-- What is typed before each Tab, and what the line then ends with.
local LINES = {
  { { "plan r", "plan run" }, { "shop::d", "shop::deploy" }, { "ta", "targets=" } },
  {
    { "task run shop::l", "shop::login" },
    { "--targ", "--targets" },
    { "web1,db1,web2,a", ",all" },
  },
  { { "scr", "script" }, { "run 'a b' --format=j", "=json" }, { "-i invento", "inventory.yaml" } },
  { { "command run x -i other.yaml -t all,\\!sta", "all,\\!staging" } },
  { { "command run x -i other.yaml -t sta", "staging" } },
}

describe("completion", function()
  for shell, start in pairs(SHELLS) do
    it("works in " .. shell, function()
      needs.program(shell)
      local project = Project.new({
        ["plans/deploy.lua"] = Project.plan(""),
        ["tasks/login.sh"] = "#!/bin/sh",
        ["other.yaml"] = "groups: [{ name: staging }]",
      })
      local terminal <close> = project:terminal(start[1])
      terminal:enter(start[2] .. "; echo rea''dy")
      terminal:wait_for("ready\n.")
      for _, line in ipairs(LINES) do
        terminal:type("moonherd ")
        for _, step in ipairs(line) do
          terminal:type(step[1])
          terminal:press("Tab")
          terminal:wait_for(step[2]:gsub("%p", "%%%0") .. "\n$")
        end
        terminal:press("C-u")
      end
    end)
  end

  it("offers no name that a shell would act on", function()
    local project =
      Project.new({ ["inventory.yaml"] = "targets: [{ name: 'w$(id)' }, { name: w1 }]" })
    local run =
      project:run({ "completion", "bash", "--candidates" }, "moonherd command run x -t w\0w")
    assert.equal("words\nw1\t\n", run.stdout)
  end)
end)
