---A project whose hosts are all this machine, and the command run in it.
local files = require("tests.support.files")
local json = require("moonherd.core.json")
local process = require("tests.support.process")
local terminal = require("tests.support.terminal")

local Project = { command = files.build .. "/bin/moonherd" }
Project.__index = Project

local INVENTORY = [[
config: { transport: local }
groups:
  - { name: web, targets: [web1, web2, web3], vars: { role: front } }
  - { name: db, targets: [db1], vars: { role: back } }
]]

---With `-c 1`, it succeeds on the first target and fails on the others.
Project.FIRST_ONLY = "mkdir once 2>/dev/null && echo made"

function Project.new(tree)
  local directory =
    files.directory({ ["bolt-project.yaml"] = "name: shop\n", ["inventory.yaml"] = INVENTORY })
  files.write_tree(directory, tree or {})
  return setmetatable({ directory = directory }, Project)
end

---The text of a plan that takes `params.targets`. Its body starts on line 2.
function Project.plan(body)
  local head = 'local herd = require("moonherd") return herd.plan({ '
    .. 'parameters = { targets = "Optional[TargetSpec]" }, run = function(params)\n'
  return head .. body .. "\nend })\n"
end

function Project:start(args, stdin)
  return process.start(
    { self.command, table.unpack(args) },
    { cwd = self.directory, stdin = stdin }
  )
end

function Project:run(args, stdin)
  return self:start(args, stdin):wait()
end

---Runs sh text, in which `moonherd` is the built command.
function Project:sh(script)
  return process.run({ "bash", "-c", script }, { cwd = self.directory, env = self:environment() })
end

function Project:json(args, stdin)
  local run = self:run({ "--format", "json", table.unpack(args) }, stdin)
  local value, why = json.decode(run.stdout)
  assert(value ~= nil, ("%s in:\n%s%s"):format(why, run.stdout, run.stderr))
  return value, run
end

function Project:environment()
  local path = files.build .. "/bin"
  return {
    PATH = path .. ":" .. os.getenv("PATH"),
    LC_ALL = "C.UTF-8",
    NO_COLOR = false,
    PWD = self.directory,
  }
end

function Project:terminal(script)
  return terminal.start(script, { cwd = self.directory, env = self:environment() })
end

function Project:read(path)
  return files.read(self.directory .. "/" .. path)
end

function Project:write(path, content)
  files.write(self.directory .. "/" .. path, content)
end

function Project:wait_for(path)
  process.wait_until(function()
    return files.exists(self.directory .. "/" .. path)
  end, path)
end

return Project
