---Transfers over a POSIX shell. They need no SFTP, and use tar only where there is one.
---@type moonherd.ShellTransfers
return {
  send = require("moonherd.executor.actions.transfer.posix.send"),
  fetch = require("moonherd.executor.actions.transfer.posix.fetch"),
}
