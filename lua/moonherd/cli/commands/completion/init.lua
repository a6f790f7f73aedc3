---@async
---@param call moonherd.Call
local function run(call)
  local scripts = require("moonherd.cli.commands.completion.scripts")
  local shell = call.arguments.shell
  if call.flags.candidates then
    return require("moonherd.cli.commands.completion.candidates").answer(call, io.read("a"))
  elseif not scripts[shell] then
    call.refuse("There is completion for bash, zsh and fish, not for '%s'.", shell)
  end
  call.console.out:write(scripts[shell])
end

return {
  summary = "Write a shell's completion script",
  description = "It completes commands, flags, targets, groups, plans, tasks and their parameters.",
  arguments = {
    { name = "shell", complete = { "bash", "zsh", "fish" } },
  },
  flags = { { name = "candidates" } },
  standalone = true,
  examples = {
    { "In ~/.bashrc", 'eval "$(moonherd completion bash)"' },
    { "In ~/.zshrc, after compinit", 'eval "$(moonherd completion zsh)"' },
    { "In ~/.config/fish/config.fish", "moonherd completion fish | source" },
  },
  run = run,
}
