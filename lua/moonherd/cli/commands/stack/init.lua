local batches = require("moonherd.play.run.batches")
local inputs = require("moonherd.cli.parse.inputs")
local kinds = require("moonherd.cli.parse.kinds")
local options = require("moonherd.schema.options")
local run = require("moonherd.cli.commands.stack.actions")
local tables = require("moonherd.base.tables")

local FILE = { name = "file", complete = "files" }
local STACK = { name = "stack", short = "s", value = "NAME", help = "The instance ('default')" }
local YES = { name = "yes", short = "y", help = "Do not ask first" }

-- stylua: ignore
local COMMON = {
  STACK,
  { name = "exclude", value = "HOST", many = true, help = "Leave this host as it is; may repeat" },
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
local REPLACE = {
  name = "replace",
  value = "NAME",
  many = true,
  help = "Replace this declaration; NAME@HOST replaces it on one host",
}
local RELEASE = {
  name = "release",
  value = "HOST",
  many = true,
  help = "With a lower count: this host of the pool is one that goes",
}
local SERIAL = {
  name = "serial",
  value = "SIZES",
  kind = options.readable("batch sizes such as 2 or 1,25%", batches.SERIAL.accepts, function(text)
    local sizes = {}
    for size in text:gmatch("[^,]*") do
      table.insert(sizes, size:find("^%d+$") and tonumber(size) or size)
    end
    return sizes
  end),
  help = "Update the hosts in batches of these sizes, such as 1,25%",
}
local MAX_FAILURES = {
  name = "max-failures",
  value = "COUNT",
  kind = kinds.count,
  help = "Go on until more hosts than this have failed (0)",
}
local OUT =
  { name = "out", value = "FILE", complete = "files", help = "Save the plan in this file" }
local PLAN = {
  name = "plan",
  value = "FILE",
  complete = "files",
  help = "Apply this saved plan without asking, or refuse if anything differs",
}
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

local USES = { "run", "record", "connection", "project", "progress", "--limit" }
local STATE_ONLY = { "--modulepath", "--store" }
local STATE_EDIT = { "--modulepath", "--store", "--noop" }
local SOME_NAMES = { name = "name", many = true, optional = true }

-- stylua: ignore
local ACTIONS = {
  { name = "preview", summary = "Show what an update would do",
    arguments = { FILE, inputs.assignments({}) }, uses = USES,
    flags = flags(REFRESH, REPLACE, RELEASE, SERIAL, MAX_FAILURES, POLICY_PACK, inputs.PARAMS, OUT),
    examples = { { "Check for drift", "moonherd stack preview site.lua --refresh" } } },
  { name = "up", summary = "Show the preview, ask, and update",
    description = "Parameters are saved for the instance's next update.",
    arguments = { FILE, inputs.assignments({}) }, uses = USES,
    flags = flags(REFRESH, REPLACE, RELEASE, SERIAL, MAX_FAILURES, POLICY_PACK, inputs.PARAMS,
      PLAN, WAIT, YES),
    examples = { { "Grow one instance", "moonherd stack up site.lua size=5 --stack prod" } } },
  { name = "refresh", summary = "Note in the state what has drifted or is gone",
    arguments = { FILE }, flags = flags(WAIT, YES), uses = USES,
    examples = { { "Fail on drift", "moonherd stack refresh site.lua --expect-no-changes" } } },
  { name = "destroy", summary = "Remove what the stack made, and give its hosts back",
    arguments = { FILE }, flags = flags(REFRESH, SERIAL, MAX_FAILURES, WAIT, YES), uses = USES,
    examples = { { "End a test instance", "moonherd stack destroy site.lua --stack test" } } },
  { name = "forget", summary = "Drop all that is on hosts that are gone for good",
    arguments = { FILE, { name = "host", many = true } }, flags = { STACK, YES },
    uses = { "record", "project", "--noop", "--timeout", "--detailed-exitcodes" },
    examples = { { "Drop a host that died", "moonherd stack forget site.lua h2" } } },
  { name = "list", summary = "List the instances of all stacks in the store", uses = { "--store" },
    examples = { { "See what there is", "moonherd stack list" } } },
  { name = "show", summary = "Print what the state has, or all that it has of some resources",
    arguments = { FILE, SOME_NAMES }, flags = { STACK },
    examples = { { "Look at one host's file", "moonherd stack show site.lua conf@h1" } } },
  { name = "rm", summary = "Drop resources from the state, or remove an empty instance",
    arguments = { FILE, SOME_NAMES }, flags = { STACK, WAIT }, uses = STATE_EDIT,
    description = "No host is changed. Without a name, the instance itself is removed.",
    examples = { { "Stop tracking a file", "moonherd stack rm site.lua conf" } } },
  { name = "adopt", summary = "Own a thing that was there before the stack declared it",
    arguments = { FILE, { name = "name", many = true } }, flags = { STACK, WAIT }, uses = STATE_EDIT,
    examples = { { "Let the stack delete a file", "moonherd stack adopt site.lua conf" } } },
  { name = "move-host", summary = "Record that a machine has a new name or address",
    arguments = { FILE, { name = "old" }, { name = "new" } }, flags = { STACK, WAIT },
    uses = { "project", "connection", "--noop" },
    examples = { { "Follow a machine", "moonherd stack move-host site.lua h1 web1" } } },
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
    uses = STATE_EDIT,
    examples = { { "Restore a backup", "moonherd stack import site.lua state.json" } } },
}

local BY_PATTERN = "a stack's hosts are in its file. To update only some declarations, use --target"
local NARROWING = "to update only some of a stack's hosts, use --limit or --exclude"
local REFUSALS = {
  targets = BY_PATTERN,
  rerun = BY_PATTERN,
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
