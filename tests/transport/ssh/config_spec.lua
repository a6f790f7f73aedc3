local config = require("moonherd.transport.ssh.config")
local config_file = require("moonherd.transport.ssh.config_file")
local errors = require("moonherd.base.errors")
local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local random = require("tests.support.random")
local tokens = require("moonherd.transport.ssh.tokens")

local HOSTS = { "web1", "web2", "db", "Db", "web1.example.com" }
local PATTERNS = { "*", "web?", "w*1", "!web2", "!db", "*.example.com", table.unpack(HOSTS) }
local VALUES = {
  HostName = { "%h.example.com", "db", "Web2", "10.0.0.1" },
  User = { "ann", '"bob"', "'c d'", "e\\ f" },
  Port = { "22", "2200", "65535" },
  IdentityFile = { "~/a", "/b/%h", '"/c d"' },
  ProxyJump = { "none", "gate", "me@gate:2200" },
  ProxyCommand = { "none", "nc %h %p" },
  ConnectTimeout = { "5", "1m30s" },
  ServerAliveInterval = { "7", "1H" },
  HostKeyAlias = { "alias" },
  IdentitiesOnly = { "yes", "No", "true" },
  StrictHostKeyChecking = { "accept-new", "ask", "yes" },
  UserKnownHostsFile = { "/x", "/x /y" },
  Compression = { "yes" },
}
local KEYWORDS = require("moonherd.base.tables").sorted_keys(VALUES)

local function criterion(r)
  local hosts = r:pick(PATTERNS) .. "," .. r:pick(PATTERNS)
  return r:pick({
    "host " .. hosts,
    "!Host " .. hosts,
    "originalhost " .. hosts,
    "user " .. r:pick({ "ann", "b*,root", "*,!ann" }),
    "localuser " .. r:pick({ "*", "nobody" }),
    'exec "test %p = 22 -a %h != db"',
    "final",
    "canonical",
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
      lines[i] = "Include " .. place .. r:pick({ "/*.conf", "/[b-c].conf", "/a.conf /missing" })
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
      and table.concat(options.userknownhostsfile, " "),
  }
end

local function ask_ssh(path, host, ...)
  local said = {}
  local argv = { needs.program("ssh"), "-G", "-F", path, ... }
  argv[#argv + 1] = host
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
    local ours =
      printed(config.resolve({ config_file.load(path, "/") }, { alias = host, user = user }))
    theirs.identityfile = not theirs.identityfile:find("id_rsa") and theirs.identityfile or nil
    theirs.userknownhostsfile = theirs.userknownhostsfile:match("^/x.*")
    for _, keyword in ipairs(KEYWORDS) do
      if keyword ~= "Compression" then
        local key = keyword:lower()
        assert.equal(
          theirs[key],
          ours[key],
          ("%s of %s in\n%s"):format(key, host, files.read(path))
        )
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
