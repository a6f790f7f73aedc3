---@type moonherd.ShellTransfers
return {
  send = require("moonherd.executor.actions.transfer.powershell.send"),
  fetch = require("moonherd.executor.actions.transfer.powershell.fetch"),
}
