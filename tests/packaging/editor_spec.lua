local docs = require("tests.support.docs")
local files = require("tests.support.files")
local install = require("tests.support.install")
local json = require("moonherd.core.json")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

local PLAN = [[
local herd = require("moonherd")
local std = require("moonherd.stdlib")
return herd.plan({
  run = function(params)
    herd.apply(params.targets, { std.file("/etc/motd", { content = "hi" }) })
    local set = herd.run_command("uptime", "web", { timeout = 5 })
    set.first.target:reboot({ wait_time = 60 })
    herd.run_comand("uptime", "web")
    herd.run_command("uptime", "web", { timeout = "soon" })
    return set.eror_set
  end,
})
]]

it("lets lua-language-server check and complete a plan, from an installed tree #plain", function()
  local program = needs.provided("lua-language-server")
  local prefix = files.directory()
  install(prefix)
  local settings
  for _, block in ipairs(docs.blocks("docs/start/install.md")) do
    settings = block.language == "json" and block.text:gsub("/usr/local", prefix) or settings
  end
  local project = files.directory({ [".luarc.json"] = settings, ["plan.lua"] = PLAN })
  local scratch = files.directory()
  local script = 'mkfifo in; exec "$0" --logpath=log --metapath=meta <>in'
  local server <close> = process.start(
    { "sh", "-c", (script:gsub("=(%a+)", "=" .. scratch .. "/%1")), program },
    { cwd = scratch }
  )
  process.wait_until(function()
    return files.exists(scratch .. "/in")
  end)
  local input <close> = assert(io.open(scratch .. "/in", "w"))

  local function send(method, params, id)
    local body = json.encode({ jsonrpc = "2.0", id = id, method = method, params = params })
    input:write(("Content-Length: %d\r\n\r\n%s"):format(#body, body)):flush()
  end
  local function await(pick)
    return process.wait_until(function()
      for body in (server:stdout() .. "Content-Length"):gmatch("\r\n\r\n(.-)Content%-Length") do
        local picked = pick(json.decode(body) or {})
        if picked then
          return picked
        end
      end
    end, "an answer", 240)
  end

  local document =
    { uri = "file://" .. project .. "/plan.lua", languageId = "lua", version = 1, text = PLAN }
  send("initialize", { rootUri = "file://" .. project, capabilities = {} }, 1)
  await(function(message)
    return message.id == 1
  end)
  send("initialized", {})
  send("textDocument/didOpen", { textDocument = document })
  local lines = await(function(message)
    local found, ours = {}, message.params and message.params.uri == document.uri
    for _, finding in ipairs(ours and message.params.diagnostics or {}) do
      found[#found + 1] = finding.range.start.line + 1
    end
    table.sort(found)
    return found[3] and found
  end)
  assert.same({ 8, 9, 10 }, lines)

  local position = { line = 6, character = #"    set.first.target:re" }
  send("textDocument/completion", { textDocument = document, position = position }, 2)
  local offered = await(function(message)
    return message.id == 2 and message.result and json.encode(message.result)
  end)
  assert.matches('"reconnect', offered)
end)
