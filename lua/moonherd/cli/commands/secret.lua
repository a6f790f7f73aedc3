local sensitive = require("moonherd.secrets.sensitive")

local USES = { "--modulepath" }
local PLUGIN = { name = "plugin", value = "NAME", help = "The plugin to use; by default pkcs7" }

---@param hook moonherd.Hook
---@param key string? What the plugin calls the command's argument.
---@return async fun(call: moonherd.Call)
local function hook_runner(hook, key)
  ---@async
  return function(call)
    local arguments = { force = call.flags.force }
    if key then
      local typed = call.arguments.text
        or require("moonherd.io.terminal").ask(call.runtime.events, "Text", { sensitive = true })
      arguments[key] = sensitive.new(typed)
    end
    local answer =
      sensitive.reveal(call.runtime.plugins:call(call.flags.plugin or "pkcs7", hook, arguments))
    call:disclose_secrets()
    if call.json then
      call.json:value(answer)
    else
      call.display:print(tostring(answer))
    end
  end
end

return {
  summary = "Encrypt and decrypt values for the inventory",
  actions = {
    {
      name = "createkeys",
      summary = "Make the project's pair of keys",
      flags = { PLUGIN, { name = "force", help = "Replace the keys that are there" } },
      examples = { { "Make keys/*.pkcs7.pem", "moonherd secret createkeys" } },
      uses = USES,
      refusals = { noop = "it has no dry run" },
      run = hook_runner("secret_createkeys"),
    },
    {
      name = "encrypt",
      summary = "Encrypt a value",
      description = "Without TEXT it asks, which keeps the value out of the shell's history.",
      arguments = { { name = "text", optional = true, secret = true } },
      flags = { PLUGIN },
      uses = USES,
      examples = { { "Type a password, and get it encrypted", "moonherd secret encrypt" } },
      run = hook_runner("secret_encrypt", "plaintext_value"),
    },
    {
      name = "decrypt",
      summary = "Decrypt a value",
      arguments = { { name = "text", indirect = true } },
      flags = { PLUGIN },
      uses = USES,
      examples = {
        { "Show a value from the inventory", "moonherd secret decrypt 'ENC[PKCS7,MIIB...]'" },
      },
      run = hook_runner("secret_decrypt", "encrypted_value"),
    },
  },
}
