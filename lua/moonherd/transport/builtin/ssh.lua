return require("moonherd.transport.ssh")
