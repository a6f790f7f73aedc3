local conform = require("tests.transport.conformance.suite")
local files = require("tests.support.files")
local hosts = require("tests.transport.hosts")
local uv = require("luv")

local ENGINES = {
  { "podman", client = "podman", stopped = "is not running: it is exited", ids = true },
  { "jail", client = "jls", stopped = "Could not find a running jail" },
  {
    "docker",
    client = "docker",
    stopped = "is not running: it is exited",
    ids = true,
    tag = "#long",
  },
  { "lxd", client = "lxc", stopped = "is not running: it is stopped", tag = "#long" },
}

for _, engine in ipairs(ENGINES) do
  local name = engine[1]

  describe(name .. " #plain " .. (engine.tag or ""), function()
    local host = conform(_ENV, name, {})

    local function target_named(container, settings)
      settings = settings or {}
      settings["service-url"] = host.settings["service-url"]
      local herd = hosts.herd(name, settings, { container })
      finally(herd.close)
      return herd.get_target(container)
    end

    local function failure(target)
      local err = target:run_command("true", { catch_errors = true }).error
      assert.equal("puppetlabs.tasks/connect-error", err.kind)
      return err.msg
    end

    lazy_teardown(function()
      local _ = host.counterpart and host.counterpart.remove("box")
    end)

    it("runs words where there is no shell, and says when that container has stopped", function()
      local id = host.counterpart.run("bare", { bare = true })
      local target = target_named("bare")
      assert.equal("$a | b\n", target:run_command({ "echo", "$a | b" }).stdout)
      assert.matches("could not start /bin/sh", failure(target))
      if engine.ids then
        assert.matches("Could not find a container", failure(target_named(id:sub(1, 2))))
        assert.is_true(target_named(id:sub(1, 12)):run_command({ "true" }).ok)
      end
      host.counterpart.stop("bare")
      assert.matches(engine.stopped, failure(target))
    end)

    it("says when the container, or the client, is missing", function()
      assert.matches("Could not find a .* '.*bo'", failure(target_named("bo")))
      local path, target = os.getenv("PATH"), target_named("box")
      uv.os_setenv("PATH", files.scratch())
      local _, msg = pcall(failure, target)
      uv.os_setenv("PATH", path)
      assert.matches("could not run " .. engine.client .. ": .* Install it", msg)
    end)

    it("puts shell-command before a string, and needs no sudo to be root", function()
      local target = target_named("box", { ["shell-command"] = "env 'A=b c' sh -c" })
      assert.equal("b c\n", target:run_command("echo $A", { run_as = "root" }).stdout)
      assert.matches("A=b c", target:run_command("/bin/env").stdout)
    end)

    if name == "jail" then
      it("runs as the option user", function()
        assert.equal("80\n", target_named("box", { user = "www" }):run_command("id -u").stdout)
        assert.matches("no such user", failure(target_named("box", { user = "nobody" })))
      end)
    else
      it("gives a terminal only when asked", function()
        local probe = "[ -t 1 ] && echo terminal || echo none"
        assert.equal("terminal\n", target_named("box", { tty = true }):run_command(probe).stdout)
        assert.equal("none\n", target_named("box", { tty = false }):run_command(probe).stdout)
      end)
    end
  end)
end
