local action = require("moonherd.cli.run.action")
local flags = require("moonherd.cli.parse.flags")
local rerun = require("moonherd.cli.run.rerun")

---@async
---@param call moonherd.Call
local function run(call)
  return action.perform(call, function(targets, opts)
    opts.arguments = call.arguments.argument
    opts.capture = action.capture(call)
    return call.herd.run_script(call.arguments.script, targets, opts)
  end)
end

return {
  summary = "Run a local script on targets",
  actions = {
    {
      name = "run",
      summary = "Run a local script on targets",
      description = "The script is a path, or MODULE/FILE. "
        .. "Put -- before arguments of its own that start with a dash.",
      arguments = {
        { name = "script", complete = "files" },
        { name = "argument", optional = true, many = true, may_be_blank = true },
      },
      flags = { action.ENV_VAR },
      uses = flags.OF_ACTIONS,
      except = { "--detailed-exitcodes" },
      examples = {
        { "Run a script with arguments", "moonherd script run backup.sh -t db -- --keep 3" },
      },
      run = rerun.marking(run),
    },
  },
}
