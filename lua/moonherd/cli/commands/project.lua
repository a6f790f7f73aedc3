return {
  summary = "Create a project",
  actions = {
    {
      name = "init",
      summary = "Make the working directory a project",
      description = "The name defaults to the directory's. Files that exist are kept.",
      arguments = { { name = "name", optional = true } },
      uses = { "--project", "--format", "--color" },
      why_not = { noop = "it has no dry run" },
      standalone = true,
      examples = { { "Start a project", "moonherd project init shop" } },
      run = function(call)
        return require("moonherd.cli.commands.plan.new").project(call)
      end,
    },
  },
}
