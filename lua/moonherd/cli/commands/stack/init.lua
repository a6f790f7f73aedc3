local inputs = require("moonherd.cli.parse.inputs")
local kinds = require("moonherd.cli.parse.kinds")
local run = require("moonherd.cli.commands.stack.actions")
local tables = require("moonherd.base.tables")

local FILE = { name = "file", complete = "files" }
local STACK = { name = "stack", short = "s", value = "NAME", help = "The instance ('default')" }
local YES = { name = "yes", short = "y", help = "Do not ask first" }

-- stylua: ignore
local COMMON = {
  STACK,
  { name = "target", value = "NAME", many = true, help = "Only this declaration; may repeat" },
  { name = "target-dependents", needs = "target", help = "With --target: and all that depends on it" },
  { name = "expect-no-changes", help = "Fail, and change nothing, if there are changes" },
  { name = "parallel", value = "COUNT", kind = kinds.count, help = "Hosts to work on at once (100)" },
}
local WAIT = {
  name = "wait",
  value = "TIME",
  kind = kinds.seconds,
  help = "Wait this long for another update",
}
local REFRESH = { name = "refresh", help = "Look for drift first" }
local REPLACE = { name = "replace", value = "NAME", many = true, help = "Replace this declaration" }
local POLICY_PACK = {
  name = "policy-pack",
  value = "FILE",
  many = true,
  complete = "files",
  help = "Rules that the plan must pass",
}

---@param ... moonherd.Flag
---@return moonherd.Flag[]
local function flags(...)
  return tables.extend(tables.merge(COMMON), { ... })
end

local USES = { "run", "record", "connection", "project", "progress" }
local STATE_ONLY = { "--modulepath", "--store" }

-- stylua: ignore
local ACTIONS = {
  { name = "preview", summary = "Show what an update would do",
    arguments = { FILE, inputs.assignments({}) }, uses = USES,
    flags = flags(REFRESH, REPLACE, POLICY_PACK, inputs.PARAMS),
    examples = { { "Check for drift", "moonherd stack preview site.lua --refresh" } } },
  { name = "up", summary = "Show the preview, ask, and update",
    description = "Parameters are saved for the instance's next update.",
    arguments = { FILE, inputs.assignments({}) }, uses = USES,
    flags = flags(REFRESH, REPLACE, POLICY_PACK, inputs.PARAMS, WAIT, YES),
    examples = { { "Grow one instance", "moonherd stack up site.lua size=5 --stack prod" } } },
  { name = "refresh", summary = "Note in the state what has drifted or is gone",
    arguments = { FILE }, flags = flags(WAIT, YES), uses = USES,
    examples = { { "Fail on drift", "moonherd stack refresh site.lua --expect-no-changes" } } },
  { name = "destroy", summary = "Remove what the stack made, and give its hosts back",
    arguments = { FILE }, flags = flags(REFRESH, WAIT, YES), uses = USES,
    examples = { { "End a test instance", "moonherd stack destroy site.lua --stack test" } } },
  { name = "forget", summary = "Drop all that is on hosts that are gone for good",
    arguments = { FILE, { name = "host", many = true } }, flags = { STACK, YES },
    uses = { "record", "project", "--noop", "--timeout", "--detailed-exitcodes" },
    examples = { { "Drop a host that died", "moonherd stack forget site.lua h2" } } },
  { name = "output", summary = "Print the outputs of the last update, or one of them",
    arguments = { FILE, { name = "name", optional = true } },
    flags = { STACK, { name = "show-secrets", help = "Print sensitive values in the open" } },
    examples = { { "Print one output", "moonherd stack output site.lua addresses" } } },
  { name = "graph", summary = "Print the dependencies as DOT",
    arguments = { FILE }, flags = { STACK },
    examples = { { "Draw them with Graphviz", "moonherd stack graph site.lua | dot -Tsvg" } } },
  { name = "history", summary = "List the updates",
    arguments = { FILE }, flags = { STACK },
    examples = { { "See who changed it", "moonherd stack history site.lua --stack prod" } } },
  { name = "export", summary = "Print the state as JSON, with secrets encrypted",
    arguments = { FILE }, flags = { STACK },
    examples = { { "Print the state", "moonherd stack export site.lua" } } },
  { name = "import", summary = "Put an export in the place of the state",
    arguments = { FILE, { name = "export", optional = true, complete = "files" } },
    description = "Without a file, the export is read from stdin.",
    flags = { STACK, { name = "force", help = "Take another stack's export" } },
    uses = { "--modulepath", "--store", "--noop" },
    examples = { { "Restore a backup", "moonherd stack import site.lua state.json" } } },
}

local BY_PATTERN = "a stack's hosts are in its file. To update only some declarations, use --target"
local NARROWING = "a stack would delete what it has on the hosts that are left out. "
  .. "To update only some declarations, use --target"
local REFUSALS = {
  targets = BY_PATTERN,
  rerun = BY_PATTERN,
  limit = NARROWING,
  where = NARROWING,
  shard = NARROWING,
}

for _, action in ipairs(ACTIONS) do
  action.uses = action.uses or STATE_ONLY
  action.except = { "--save-rerun" }
  action.refusals = REFUSALS
  action.steps = tables.set(action.uses)["record"]
  action.run = run
end

return { summary = "Preview changes, apply them, and remember what was made", actions = ACTIONS }
