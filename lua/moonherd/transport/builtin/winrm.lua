---Windows hosts, through Windows Remote Management. `transport/winrm/` has the client.
local options = require("moonherd.transport.options")
local tables = require("moonherd.base.tables")

---@type moonherd.BuiltinTransport
return {
  options = tables.merge(options.STAGING, options.LOGIN, {
    ssl = options.default(options.BOOLEAN, true),
    ["ssl-verify"] = options.default(options.BOOLEAN, true),
    cacert = options.PATH,
    realm = options.TEXT,
    ["basic-auth-only"] = options.default(options.BOOLEAN, false),
    ["connect-timeout"] = options.default(options.SECONDS, 10),
    ["file-protocol"] = { scalar = "text", one_of = { "winrm", "smb" }, default = "winrm" },
    ["smb-port"] = options.default(options.PORT, 445),
    extensions = options.WORDS,
  }),

  flags = {
    { name = "ssl", negatable = true, help = "Use HTTPS for WinRM (on)" },
    { name = "ssl-verify", negatable = true, help = "Check WinRM's certificate (on)" },
  },

  descriptors = { connection = 2, job = 4 },

  ---@async
  connect = function(target, runtime)
    return require("moonherd.transport.winrm").connect(target, runtime)
  end,

  shell = function()
    return "powershell"
  end,
}
