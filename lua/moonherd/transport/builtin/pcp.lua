return require("moonherd.transport.pcp")
