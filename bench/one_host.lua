return require("bench.support.commands")({ title = "One command on one host", hosts = 1, steps = 1 })
