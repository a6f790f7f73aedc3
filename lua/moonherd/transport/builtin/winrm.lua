return require("moonherd.transport.winrm")
