---@param call moonherd.Call
local function run(call)
  local out = call.console.out
  if call.flags.version then
    return out:write(require("moonherd.core.system").version .. "\n")
  end
  local help, parser =
    require("moonherd.cli.commands.help.pages"), require("moonherd.cli.parse.parser")
  if call.flags.man then
    return out:write(help.manual())
  end
  local command, stray = parser.find_command(call.arguments.command or {})
  if stray then
    parser.refuse_command(command, stray)
  end
  call.json = nil
  call:show(nil, help.sections(command, math.min(out:size() or 80, 100)))
end

return {
  summary = "Show help for a command",
  arguments = { { name = "command", optional = true, many = true, complete = "commands" } },
  flags = { { name = "man", help = "Write the man page" } },
  uses = { "--color" },
  standalone = true,
  examples = {
    { "See one command's flags", "moonherd help plan run" },
    { "Read the whole manual", "moonherd help --man | man -l -" },
  },
  run = run,
}
