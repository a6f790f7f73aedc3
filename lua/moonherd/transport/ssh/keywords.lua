---The ssh_config keywords that matter to us, each with a function from its words to its value.
---That gives nil for a bad value. Other keywords are skipped: they may be a newer OpenSSH's.
local M = {}

---@alias moonherd.SshKeyword fun(words: string[], rest: string): any

local SECONDS = { [""] = 1, s = 1, m = 60, h = 3600, d = 86400, w = 604800 }
local FLAGS = { yes = true, no = false, ["true"] = true, ["false"] = false }

---@param convert (fun(word: string): any)?
---@return moonherd.SshKeyword
local function one(convert)
  return function(words)
    if #words == 1 and words[1] ~= "" then
      return (convert or tostring)(words[1])
    end
  end
end

local flag = one(function(word)
  return FLAGS[word:lower()]
end)

---@param others string[]
---@return moonherd.SshKeyword
local function flag_or(others)
  return function(words)
    for _, other in ipairs(others) do
      if #words == 1 and words[1]:lower() == other then
        return other
      end
    end
    return flag(words, "")
  end
end

local count = one(function(word)
  return word:find("^%d+$") and #word < 10 and math.tointeger(word) or nil
end)

local duration = one(function(word)
  local total = 0
  local rest = word:lower():gsub("(%d%d?%d?%d?%d?%d?%d?%d?)([smhdw]?)", function(number, unit)
    total = total + tonumber(number) * SECONDS[unit]
    return ""
  end)
  return (rest == "" or word == "none") and total or nil
end)

---@type moonherd.SshKeyword
local function list(words)
  return words
end

---@type moonherd.SshKeyword
local function line(_, rest)
  return rest
end

---@type table<string, moonherd.SshKeyword>
M.parsers = {
  hostname = one(),
  user = one(),
  port = function(words)
    local port = count(words, "")
    return port and port >= 1 and port <= 65535 and port or nil
  end,
  tag = one(),
  addressfamily = one(function(word)
    return ({ any = 0, inet = 4, inet6 = 6 })[word:lower()]
  end),
  proxyjump = one(),
  proxycommand = line,
  connecttimeout = duration,
  serveraliveinterval = duration,
  serveralivecountmax = count,
  controlpath = one(),
  sendenv = function(words)
    return not table.concat(words):find("=") and words or nil
  end,
  setenv = function(words)
    local variables = {}
    for _, word in ipairs(words) do
      local name, value = word:match("^([^=]*)=(.*)$")
      if not name then
        return nil
      end
      variables[name] = variables[name] or value
    end
    return variables
  end,

  hostkeyalias = one(string.lower),
  stricthostkeychecking = flag_or({ "ask", "accept-new", "off" }),
  userknownhostsfile = list,
  globalknownhostsfile = list,
  hashknownhosts = flag,
  nohostauthenticationforlocalhost = flag,

  identityfile = one(),
  certificatefile = one(),
  identitiesonly = flag,
  identityagent = one(),
  forwardagent = one(function(word)
    local value = FLAGS[word:lower()]
    return value == nil and word or value
  end),
  pubkeyauthentication = flag_or({ "unbound", "host-bound" }),
  passwordauthentication = flag,
  kbdinteractiveauthentication = flag,
  preferredauthentications = one(),
  gssapiauthentication = flag,
  batchmode = flag,

  ciphers = one(),
  macs = one(),
  kexalgorithms = one(),
  hostkeyalgorithms = one(),
}

---Those that only OpenSSH can honour, unless they are "no" or "none".
M.NATIVE = {
  "BindAddress",
  "BindInterface",
  "CanonicalizeHostname",
  "GSSAPIDelegateCredentials",
  "GSSAPIKeyExchange",
  "HostbasedAuthentication",
  "KnownHostsCommand",
  "PKCS11Provider",
  "ProxyUseFdpass",
  "RevokedHostKeys",
}
for _, name in ipairs(M.NATIVE) do
  M.parsers[name:lower()] = function(words)
    return words[1]:lower() ~= "none" and FLAGS[words[1]:lower()] ~= false
  end
end
M.parsers.verifyhostkeydns = flag_or({ "ask" })

M.ALIASES = { challengeresponseauthentication = "kbdinteractiveauthentication" }

---Those whose every value counts, not only the first.
M.REPEATED = { identityfile = true, certificatefile = true, sendenv = true }

return M
