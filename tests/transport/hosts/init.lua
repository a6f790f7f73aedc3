---One target for each transport, on its real counterpart wherever that runs here. Each function
---takes a project and a directory that the target must see, and gives the transport's settings.
local containers = require("tests.transport.hosts.containers")
local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local uv = require("luv")

local M = {}

local HERE = files.root .. "/tests/transport/hosts/"

---An instance whose targets, `names`, all have one transport.
function M.herd(transport, settings, names, project)
  local config = { transport = transport, [transport] = next(settings) and settings or nil }
  local targets = {}
  for i, name in ipairs(names) do
    targets[i] = { name = name }
  end
  local inventory = { config = config, targets = targets }
  return require("moonherd").new({ inventory = inventory, project = project or files.scratch() })
end

---A new self-signed certificate for localhost, and its key.
function M.certificate()
  local directory = files.scratch()
  process.check(
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
      .. "-addext subjectAltName=DNS:localhost -keyout key.pem -out certificate.pem",
    { cwd = directory }
  )
  return directory .. "/certificate.pem", directory .. "/key.pem"
end

local pwsh

---The path of PowerShell, where every account can run it.
function M.pwsh()
  needs.root()
  if not pwsh then
    local provided, home = os.getenv("MOONHERD_PWSH") or "", files.scratch()
    local prefix = provided:match("^(.*)/powershell/pwsh$") or needs.skip("PowerShell")
    process.check({ "mount", "--bind", prefix, home })
    pwsh = home .. "/powershell/pwsh"
  end
  return pwsh
end

-- The last two halve the time that it takes to start.
M.PWSH_ENV = {
  POWERSHELL_TELEMETRY_OPTOUT = "1",
  POWERSHELL_UPDATECHECK = "Off",
  DOTNET_EnableDiagnostics = "0",
  DOTNET_SYSTEM_GLOBALIZATION_INVARIANT = "1",
  DOTNET_TieredPGO = "0",
}

local function python(script, port, arguments, env)
  local server = process.start(
    { "/usr/bin/python3", HERE .. script, port, table.unpack(arguments) },
    { env = env }
  )
  process.wait_for_port(port, server)
  return server
end

---Gives the settings, and the server's process.
function M.winrm_server(tls)
  local port, password = process.free_port(), "pä$$ <wörd>"
  local users = files.write(files.scratch() .. "/users", ("CORP:admin:%s\n"):format(password))
  local env = { NTLM_USER_FILE = users, PASSWORD = password }
  for name, value in pairs(M.PWSH_ENV) do
    env[name] = value
  end
  local arguments = tls and { M.pwsh(), M.certificate() } or { M.pwsh() }
  return {
    host = "localhost",
    port = port,
    user = "CORP\\admin",
    password = password,
    ssl = tls,
    cacert = arguments[2],
  },
    python("winrm.py", port, arguments, env)
end

function M.winrm()
  return M.winrm_server(false)
end

function M.pcp(project)
  local port, certificate, key = process.free_port(), M.certificate()
  return {
    ["service-url"] = "https://localhost:" .. port,
    cacert = certificate,
    ["token-file"] = files.write(files.scratch() .. "/token", "the-token\r\n"),
    ["job-poll-interval"] = 0.01,
  },
    python("orchestrator.py", port, { certificate, key, project .. "/modules" })
end

function M.ssh(_, _, opts, user)
  local fleet = fleets.start(opts)
  local settings = fleet:inventory({ user = user }).config.ssh
  settings.host = fleet.addresses[1]
  return settings
end

function M.powershell()
  local line = "SetEnv"
  for name, value in pairs(M.PWSH_ENV) do
    line = ("%s %s=%s"):format(line, name, value)
  end
  local settings = M.ssh(nil, nil, { accounts = { win = M.pwsh() }, config = { line } }, "win")
  settings["login-shell"] = "powershell"
  return settings
end

M["local"] = function()
  return {}
end

function M.remote()
  return {}
end

for _, name in ipairs({ "docker", "podman", "lxd", "jail" }) do
  M[name] = function(_, shared)
    local engine = containers[name]()
    engine.run("box", { shared = shared })
    return engine.config, engine
  end
end

-- It takes only what the documented example must send, and runs the program here.
local KUBECTL = [[
#!/bin/sh
[ "$1 $2 $3 $4 $5 $6" = "exec --stdin --quiet --namespace=shop pod/box --" ] || { echo "error: pods not found" >&2; exit 1; }
shift 6
exec "$@"
]]

function M.kubectl(project)
  containers.add_to_path(files.directory({ kubectl = KUBECTL }))
  for _, block in ipairs(require("tests.support.docs").blocks("docs/hosts/transports.md")) do
    if block.file == "transports/kubectl.lua" then
      files.write_tree(project, { [block.file] = block.text })
    end
  end
  return { namespace = "shop" }
end

---The command lines of all the processes in the sandbox, and so in its containers.
function M.command_lines()
  local lines, scan = {}, uv.fs_scandir("/proc")
  for name in uv.fs_scandir_next, scan do
    local file <close> = tonumber(name) and io.open("/proc/" .. name .. "/cmdline") or nil
    lines[#lines + 1] = file and (file:read("a") or ""):gsub("%z", " ") or nil
  end
  return table.concat(lines, "\n")
end

return M
