return require("bench.support.commands")({
  title = "One command on 100 hosts",
  hosts = 100,
  steps = 1,
  goals = {
    { times = 1, than = "asyncssh" },
    { times = 2, than = "asyncssh", measure = "cpu" },
    { under = 30, measure = "memory" },
  },
})
