local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local random = require("tests.support.random")

local ROOT = [[
mkdir -p bin etc dev proc root/.ssh tmp
chmod 1777 tmp
cp "$busybox" "$dropbear" bin/
chroot . /bin/busybox --install -s /bin
ldd "$dropbear" | grep -o '/[^ ]*' | xargs cp --parents -L -t .
echo root:x:0:0::/root:/bin/sh >etc/passwd
cp "$key.pub" root/.ssh/authorized_keys
dropbearkey -t ed25519 -f etc/key
mount --rbind /dev dev
]]

local AWKWARD = "a!b \\\\ 'c' \"d\" $e\nf"

describe("a host with only BusyBox and Dropbear", function()
  local root, herd, host

  local function pid_is_gone(result)
    assert.is_false(process.alive(tonumber(result.lines[1])))
  end

  setup(function()
    local fleet, port = fleets.start({ hosts = 1 }), process.free_port()
    local env = { busybox = needs.program("busybox"), dropbear = needs.program("dropbear") }
    root, env.key = files.shared_directory(), fleet.key
    process.check({ "sh", "-ec", ROOT }, { cwd = root, env = env })
    process.check({ "mount", "-t", "proc", "proc", root .. "/proc" })
    local argv = { "chroot", root, "/bin/dropbear", "-FEs", "-r", "/etc/key", "-p", port }
    process.wait_for_port(port, process.start(argv))
    herd = fleet:herd({ user = "root", port = port, ["host-key-check"] = false })
    host = herd.get_target("h1")
  end)

  teardown(function()
    herd.close()
    process.check({ "umount", "--lazy", root .. "/dev", root .. "/proc" })
  end)

  after_each(function()
    assert.same({}, files.list(root .. "/tmp"))
  end)

  it("runs commands, scripts and tasks with any bytes", function()
    assert.equal("", host:run_command("command -v bash sudo sftp-server; :").stdout)
    local source = '#!/bin/sh\nprintf "%s|%s|" "$1" "$VALUE"; cat'
    local script = files.write(files.scratch() .. "/script", source)
    for _, size in ipairs({ 100, 3000, 700000 }) do
      local bytes = random.new():bytes(100):rep(size // 100)
      for _, tty in ipairs({ false, true }) do
        local opts =
          { arguments = { AWKWARD }, env_vars = { VALUE = AWKWARD }, stdin = bytes, tty = tty }
        opts.catch_errors = true
        local result = host:run_script(script, opts)
        local expected = AWKWARD .. "|" .. AWKWARD .. "|" .. bytes
        assert.is_true(
          result.stdout == expected,
          ("%d bytes, tty %s: %s"):format(size, tty, result.error)
        )
      end
    end
    assert.equal("ok", host:run_command(": " .. ("x"):rep(100000) .. "; echo ok").text)
    assert.equal("linux", host:run_task("facts").value.kernel:lower())
  end)

  it("tells how a command ended", function()
    assert.equal(
      7,
      host:run_command("exec >&- 2>&-; sleep .1; exit 7", { ok_codes = { 7 } }).exit_code
    )
    assert.matches("KILL", host:run_command("kill -9 $$", { catch_errors = true }).error.msg)
    assert.is_true(process.alive(tonumber(host:run_command("sleep 60 & echo $!").text)))
  end)

  it("stops a job with its children", function()
    for _, tty in ipairs({ false, true }) do
      local opts = { output_limit = 1000, catch_errors = true, tty = tty }
      pid_is_gone(host:run_command("sleep 600 & echo $!; sleep .1; yes", opts))
    end
  end)

  it("takes and gives trees, with and without tar", function()
    local tree =
      { ["a b/'$(id)*\n"] = "one", ["-\xE9"] = "a\0b\255", big = ("0123456789"):rep(90000) }
    for _, name in ipairs({ "with", "without" }) do
      host:upload_file(files.directory(tree), name, { owner = "root" })
      assert.same(tree, files.read_tree(root .. "/root/" .. name))
      assert.same(tree, files.read_tree(host:download_file(name, files.directory()).path))
      os.remove(root .. "/bin/tar")
      host:reconnect()
    end
    host:write_file("note", AWKWARD)
    assert.equal(AWKWARD, host:read_file("note"))
  end)

  it("waits for a port and a path", function()
    host:wait_for({ port = host.port })
    host:wait_for({ path = "/etc/passwd" })
  end)
end)
