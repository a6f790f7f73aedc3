---What the SSH specs share.
local fiber = require("moonherd.fiber")
local files = require("tests.support.files")
local process = require("tests.support.process")
local uv = require("luv")

local M = {}

---Replaces ~/.ssh by `tree`, and forgets the agent.
function M.home(tree)
  local directory = os.getenv("HOME") .. "/.ssh"
  process.check({ "rm", "-rf", directory })
  uv.os_unsetenv("SSH_AUTH_SOCK")
  return files.write_tree(files.make_directories(directory), tree or {})
end

---"TYPE BASE64" of the key at `path`.
function M.public(path)
  return files.read(path .. ".pub"):match("%S+ %S+")
end

---Runs a command through a new instance, closes that, and gives the ResultSet.
function M.run_on(herd, targets, command, opts)
  local settings = { catch_errors = true }
  for name, value in pairs(opts or {}) do
    settings[name] = value
  end
  local results = herd.run_command(command or "echo in", targets, settings)
  herd.close()
  return results
end

---The Result of a command on h1.
function M.run(fleet, ssh, command, opts)
  return M.run_on(fleet:herd(ssh), "h1", command, opts)[1]
end

function M.succeeds(result)
  assert(result.ok, result.error and result.error.msg)
  assert(result.stdout == "in\n", result.stdout)
end

---Checks the issue code, and that the message holds each of the plain texts.
function M.fails(result, code, ...)
  local err = assert(result.error, "it succeeded")
  assert(err.issue_code == code, tostring(err.issue_code) .. ": " .. err.msg)
  for _, text in ipairs({ ... }) do
    assert(err.msg:find(text, 1, true), ("no '%s' in: %s"):format(text, err.msg))
  end
  return err.msg
end

---The command, started on a terminal in a project's directory.
function M.on_terminal(args, project)
  local argv = { files.build .. "/bin/moonherd", table.unpack(args) }
  return require("tests.support.terminal").start(argv, { cwd = project })
end

---A bare connection to h1, which closes with its instance as a `<close>` value.
function M.connect(fleet, ssh)
  local herd = fleet:herd(ssh)
  local target = herd.get_targets("h1")[1]
  local connection = require("moonherd.transport.ssh").connect(target, target.runtime)
  return setmetatable({}, {
    __index = connection,
    __close = function()
      connection:close()
      herd.close()
    end,
  })
end

---Waits for a stream's end, and gives that and its output.
function M.finish(stream)
  while not stream:ending() do
    fiber.watch(stream)
  end
  return stream:ending(), stream:take()
end

---Waits until a stream prints something, and gives that.
function M.first_output(stream)
  stream:collect()
  local printed = stream:take():stdout()
  while printed == "" do
    assert(not stream:ending(), "it ended without output")
    fiber.watch(stream)
    printed = stream:take():stdout()
  end
  return printed
end

---Checks that `cat` gives the bytes back.
function M.echoes(connection, bytes)
  local stream = connection:exec("cat")
  stream:collect(#bytes)
  stream:write(bytes)
  stream:end_input()
  local ending, output = M.finish(stream)
  assert(ending.exit_code == 0, ending.failure)
  assert(output:stdout() == bytes, "other bytes came back")
end

---Starts an agent with these keys, as the one that SSH_AUTH_SOCK names.
function M.agent(keys, options)
  local socket = files.shared_directory() .. "/agent"
  local agent = process.start({ "ssh-agent", "-D", "-a", socket, table.unpack(options or {}) })
  process.wait_until(function()
    return process.run({ "ssh-add", "-l" }, { env = { SSH_AUTH_SOCK = socket } }).status == 1
  end)
  process.check({ "ssh-add", "-q", table.unpack(keys) }, { env = { SSH_AUTH_SOCK = socket } })
  uv.os_setenv("SSH_AUTH_SOCK", socket)
  return agent, socket
end

---How often the plain `text` is in the server's log.
function M.logged(fleet, text)
  return select(2, fleet:log():gsub(text:gsub("%p", "%%%0"), ""))
end

return M
