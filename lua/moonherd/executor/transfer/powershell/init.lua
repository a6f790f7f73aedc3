---@type moonherd.Carrier
return {
  send = require("moonherd.executor.transfer.powershell.send"),
  fetch = require("moonherd.executor.transfer.powershell.fetch"),
}
