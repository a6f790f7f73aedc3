local config = require("moonherd.transport.ssh.config")
local config_file = require("moonherd.transport.ssh.config.file")
local errors = require("moonherd.base.errors")
local files = require("tests.support.files")
local keywords = require("moonherd.transport.ssh.config.keywords")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local random = require("tests.support.random")
local routes = require("moonherd.transport.ssh.route")
local tables = require("moonherd.base.tables")
local tokens = require("moonherd.transport.ssh.config.tokens")
local uv = require("luv")

local HOSTS = { "web1", "web2", "db", "Db", "web1.example.com" }
local PATTERNS = { "*", "web?", "w*1", "!web2", "!db", "*.example.com", table.unpack(HOSTS) }
local VALUES = {
  HostName = { "%h.example.com", "db", "Web2", "10.0.0.1", "10.1", "0:0::A" },
  User = { "ann", '"bob"', "'c d'", "e\\ f" },
  Port = { "22", "2200", "65535" },
  IdentityFile = { "~/a", "/b/%h", '"/c d"' },
  ProxyJump = { "none", "gate", "me@gate:2200", "NONE", "a,b" },
  ProxyCommand = { "none", "nc %h %p" },
  ConnectTimeout = { "5", "1m30s", "none" },
  ServerAliveInterval = { "7", "1H" },
  HostKeyAlias = { "alias", "Other" },
  IdentitiesOnly = { "yes", "No", "true" },
  StrictHostKeyChecking = { "accept-new", "ask", "yes" },
  UserKnownHostsFile = { "/x", "/x /y", "/x/%h/%k/${WHO}" },
  ControlPath = { "/%h/%n/%p/%r/%u/%i/%l/%L/%k/%%/${WHO}" },
  ForwardAgent = { "yes", "/agent" },
  SendEnv = { "A", "A B*", "-A", "-*" },
  SetEnv = { "A=1", "B=2 B=3" },
  SessionType = { "default", "none" },
  IdentityFile2 = { "/old" },
  RequiredRSASize = { "2048" },
  Compression = { "yes" },
}
---These show only through the others.
local UNCOMPARED =
  tables.set({ "Compression", "IdentityFile2", "SessionType", "Tag", "WarnWeakCrypto" })
local CRITERIA = { "final", "canonical", 'exec "test %p = 22 -a %h != db -a %k != db"' }
local INCLUDES = { "/*.conf", "/[b-c].conf", "/a.conf /missing" }

if needs.IS_OPENSSH_10 then
  tables.extend(VALUES.User, { "${WHO}", "%u-%h-%k", "a%%b" })
  tables.extend(VALUES.SetEnv, { "A=${WHO}-%r-%j", "C=%C" })
  tables.extend(VALUES.ConnectTimeout, { "1.5", "1m.5s" })
  tables.extend(VALUES.ProxyJump, { "gate # why" })
  tables.extend(VALUES.ControlPath, { "/%C", "/%j" })
  VALUES.Tag = { "blue", "green" }
  VALUES.WarnWeakCrypto = { "no" }
  tables.extend(CRITERIA, { "!final", "tagged blue", "tagged *", 'tagged ""', "tagged=" })
  tables.extend(CRITERIA, { "sessiontype exec", "sessiontype none", "!sessiontype shell,exec" })
  tables.extend(CRITERIA, { "host=web*", 'exec "test x%j = xgate"' })
  tables.extend(INCLUDES, { "/${PART}.conf", "/%h.conf", "/%n.c* /missing/%r" })
end
local KEYWORDS = tables.sorted_keys(VALUES)

uv.os_setenv("WHO", "cy")
uv.os_setenv("PART", "a")

local function criterion(r)
  local hosts = r:pick(PATTERNS) .. "," .. r:pick(PATTERNS)
  return r:pick({
    "host " .. hosts,
    "!Host " .. hosts,
    "originalhost " .. hosts,
    "user " .. r:pick({ "ann", "b*,root", "*,!ann" }),
    "localuser " .. r:pick({ "*", "nobody" }),
    r:pick(CRITERIA),
    r:pick(CRITERIA),
    r:pick(CRITERIA),
    r:pick(CRITERIA),
  })
end

local function generate(r, directory, depth)
  local lines = {}
  for i = 1, r:integer(2, 14 - 4 * depth) do
    local roll, keyword = r:float(), r:pick(KEYWORDS)
    if roll < 0.2 then
      lines[i] = "Host " .. r:pick(PATTERNS) .. " " .. r:pick(PATTERNS)
    elseif roll < 0.35 then
      lines[i] = "Match " .. r:pick({ "all", criterion(r), criterion(r) .. " " .. criterion(r) })
    elseif roll < 0.43 and depth < 2 then
      local place = files.make_directories(directory .. "/" .. i)
      files.write(place .. "/b.conf", generate(r, place .. "/b", depth + 1))
      files.write(place .. "/a.conf", generate(r, place .. "/a", depth + 1))
      files.write(place .. "/db.conf", generate(r, place .. "/db", depth + 1))
      lines[i] = "Include " .. place .. r:pick(INCLUDES)
    else
      lines[i] = r:pick({ "", "  ", "\t" })
        .. r:pick({ keyword, keyword:lower(), keyword:upper() })
        .. r:pick({ " ", "=", " = ", "\t" })
        .. r:pick(VALUES[keyword])
        .. r:pick({ "", " ", "\r", keyword:find("^Proxy") and "" or " # why", "\n\n# note" })
    end
  end
  return table.concat(lines, "\n")
end

---Our options, as `ssh -G` would print them.
local function printed(options)
  local function unless_none(value)
    return value ~= "none" and value or nil
  end
  local function expanded(path)
    return tokens.path(path, options)
  end
  local set, sent = {}, routes.sent_patterns(options)
  for name, value in pairs(options.setenv or {}) do
    set[#set + 1] = name .. "=" .. tokens.expand(value, options)
  end
  local strict = options.stricthostkeychecking
  return {
    hostname = options.hostname,
    user = options.user,
    port = tostring(options.port),
    identityfile = options.identityfile and table.concat(options.identityfile, "\n"),
    proxyjump = unless_none(options.proxyjump),
    proxycommand = unless_none(options.proxycommand),
    connecttimeout = tostring(options.connecttimeout or "none"),
    serveraliveinterval = tostring(options.serveraliveinterval or 0),
    hostkeyalias = options.hostkeyalias,
    identitiesonly = options.identitiesonly and "yes" or "no",
    stricthostkeychecking = tostring(strict or "ask"),
    userknownhostsfile = options.userknownhostsfile
      and table.concat(tables.map(options.userknownhostsfile, expanded), " "),
    controlpath = options.controlpath and expanded(options.controlpath),
    forwardagent = options.forwardagent == true and "yes" or options.forwardagent or "no",
    sendenv = sent[1] and table.concat(sent, "\n"),
    setenv = set[1],
    requiredrsasize = tostring(options.requiredrsasize or 1024),
  }
end

local function ask_ssh(path, host, ...)
  local said = {}
  local argv = { needs.program("ssh"), "-G", "-F", path, ... }
  tables.extend(argv, { host, "true" })
  for keyword, value in process.check(argv):gmatch("(%S+) ([^\n]*)") do
    said[keyword] = said[keyword] and said[keyword] .. "\n" .. value or value
  end
  return said
end

local function resolve(text, host)
  local directory = files.directory({ config = text })
  return config.resolve({ config_file.load(directory .. "/config", directory) }, { alias = host })
end

local function agrees_with_ssh(count)
  random.check(count, function(r)
    local directory = files.scratch()
    local path = files.write(directory .. "/config", generate(r, directory, 0))
    local host, user = r:pick(HOSTS), r:chance(0.2) and "ann" or nil
    local theirs = ask_ssh(path, host, table.unpack(user and { "-l", user } or {}))
    local options = config.resolve({ config_file.load(path, "/") }, { alias = host, user = user })
    assert.is_nil(options.unread)
    local ours = printed(options)
    theirs.identityfile = not theirs.identityfile:find("id_rsa") and theirs.identityfile or nil
    theirs.userknownhostsfile = theirs.userknownhostsfile:match("^/x.*")
    local where = ("%s in\n%s"):format(host, files.read(path))
    for _, keyword in ipairs(KEYWORDS) do
      local key = keyword:lower()
      if not UNCOMPARED[keyword] then
        assert.equal(theirs[key], ours[key], key .. " of " .. where)
      end
    end
  end)
end

describe("ssh_config", function()
  it("gives what ssh -G gives #plain", function()
    agrees_with_ssh(100)
  end)

  it("gives what ssh -G gives, many times over #long", function()
    agrees_with_ssh(2000)
  end)

  it("has ssh's tokens", function()
    local text =
      "HostName real\nPort 2200\nUser ann\nControlPath /%C/%h/%n/%p/%r/%u/%i/%l/%L/%k/%%/${HOME}"
    local options = resolve(text, "given")
    local path = files.write(files.scratch() .. "/config", text)
    assert.equal(ask_ssh(path, "given").controlpath, tokens.path(options.controlpath, options))
  end)

  it("knows every keyword that ssh prints", function()
    for written in pairs(ask_ssh("none", "web")) do
      local keyword = written:lower()
      local is_known = keywords.parsers[keyword] or keywords.IGNORED[keyword] or keyword == "host"
      assert.is_truthy(is_known, keyword)
    end
  end)

  it("leaves to OpenSSH the hosts that a line it cannot read applies to", function()
    for _, line in ipairs({
      "FutureKeyword yes",
      '"User" ann',
      "Match future x",
      "Match version OpenSSH_10.*",
      "Match localnetwork 10.0.0.0/8",
      "Match command ls",
      'Match exec "true %z"',
      "User ann%corp",
      "User %r",
      "SetEnv A=50%",
      "Port ssh",
      "IdentityFile ~ann/key",
      "UserKnownHostsFile /a /%z",
      "ProxyCommand nc %z",
      "Include %z",
      "Include ${NOT_SET}/all",
    }) do
      local inner = files.write(files.scratch() .. "/inner", "\n" .. line)
      local text = "Host web\n  Include " .. inner
      assert.matches(" at " .. inner .. ":2", resolve(text, "web").unread or line, 1, true)
      assert.is_nil(resolve(text, "db").unread, line)
    end
    assert.is_nil(resolve("IgnoreUnknown Fut*\nFutureKeyword yes", "web").unread)
  end)

  it("has the aliases of a file that a variable names, or whose Include has tokens", function()
    local directory =
      files.directory({ config = "Include ${PART}\nHost db\nInclude %h", a = "Host web" })
    local file = config_file.load(directory .. "/config", directory)
    local runtime = {
      part = function()
        return { file }
      end,
    }
    assert.is_true(config.is_alias(runtime, "web"))
    assert.is_true(config.is_alias(runtime, "db"))
  end)

  it("includes relative to its directory, and reads what Windows editors save", function()
    local directory = files.directory({
      config = "\u{FEFF}Include conf.d/*\r\n",
      ["conf.d/a"] = "Host web\r\n\tPort 2200\r\n",
      ["conf.d/.hidden"] = "Port 1",
    })
    local file = config_file.load(directory .. "/config", directory)
    assert.equal(2200, config.resolve({ file }, { alias = "web" }).port)
  end)

  it("names the file, the line and the cause of a mistake", function()
    for text, cause in pairs({
      ["\nPort 70000"] = "config:2: '70000' is not a value for Port",
      ["User 'ann"] = "config:1: a quote is not closed",
      ["Host"] = "config:1: Host needs a value",
      ["Match host"] = "config:1: the last criterion needs a value",
      ["IdentitiesOnly maybe"] = "'maybe' is not a value",
      ["ConnectTimeout 1.2.3"] = "'1.2.3' is not a value",
      ["User ${NOT_SET}"] = "uses ${NOT_SET}, which is not set",
      ["Include config"] = "includes itself",
    }) do
      local ok, err = pcall(resolve, text, "web")
      assert.is_false(ok)
      assert.matches(cause, err.msg, 1, true)
    end
  end)

  it("is refused if anyone can change it", function()
    local path = files.write(files.scratch() .. "/config", "Port 22", "666")
    assert.matches("chmod o%-w", select(2, pcall(config_file.load, path, "/")).msg)
  end)

  it("puts no name into a command that the shell would act on", function()
    local mark = files.scratch() .. "/ran"
    local ok, err = pcall(resolve, 'Match exec "true %h"', "$(touch " .. mark .. ")")
    assert.is_false(ok)
    assert.matches("not safe", err.msg)
    assert.is_false(files.exists(mark))
  end)

  random.fuzz(it, "reads any noise, or refuses it with a message", 2000, function(r)
    -- stylua: ignore
    local pieces = {
      "Host ", "Match ", "host ", "final ", "Port ", "User ", "HostName ", "ConnectTimeout ",
      "Include ", "\n", "\n", " ", "=", "'", '"', "\\", "#", "%", "%h", "!", "*", ",", "9", "\0", "a",
    }
    local ok, err = pcall(function()
      local file = config_file.parse(r:text(20, pieces), "config", function()
        return {}
      end)
      return config.resolve({ file }, { alias = "a" })
    end)
    assert.is_true(ok or errors.is(err) and err.msg:find("^config:%d+: ") ~= nil, tostring(err))
  end)
end)
