local action = require("moonherd.cli.run.action")
local flags = require("moonherd.cli.parse.flags")
local rerun = require("moonherd.cli.run.rerun")

---@async
---@param call moonherd.Call
local function run(call)
  local command = call.arguments.command
  return action.perform(call, function(targets, opts)
    opts.raw = call.flags.raw
    opts.capture = action.capture(call)
    return call.herd.run_command(command, targets, opts)
  end)
end

return {
  summary = "Run a command on targets",
  actions = {
    {
      name = "run",
      summary = "Run a command on targets",
      description = "Each target runs it as 'ssh HOST COMMAND' would. "
        .. "@FILE and - read the command from a file and from stdin.",
      arguments = { { name = "command", indirect = true } },
      flags = {
        action.ENV_VAR,
        { name = "raw", help = "Use a plain exec, for devices that have no sh" },
      },
      uses = flags.OF_ACTIONS,
      except = { "--detailed-exitcodes" },
      examples = {
        { "Ask a group for its uptime", "moonherd command run uptime -t web" },
        {
          "As root, five at a time",
          "moonherd command run 'apt-get -y upgrade' -t web --run-as root -c 5",
        },
        {
          "Follow a log on several hosts",
          "moonherd command run 'tail -f /var/log/syslog' -t db --stream",
        },
      },
      run = rerun.marking(run),
    },
  },
}
