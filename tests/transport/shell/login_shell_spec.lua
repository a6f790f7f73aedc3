local files = require("tests.support.files")
local fleets = require("tests.support.fleet")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local random = require("tests.support.random")

local CATCH = { catch_errors = true }
local AWKWARD = "a!b \\\\ 'c' \"d\" $e *\nf\xE9 é"

-- Each adds to a variable, sets others, changes directory, and gets in the way of a later `cd`.
local BOURNE_RC = [[
export PATH=$PATH:/opt/added STAGE=live SHELL=/bin/false
unset LOGNAME
umask 077
cd ~/live
cd() { echo hijacked; }
chpwd() { export STAGE=hooked; }
greet() { echo hello; }
]]

local BOURNE_ADDITIONS = "export PATH=/opt/first:$PATH:/opt/last LIBS=$LIBS:/lib"

local SHELLS = {
  bash = {
    rc = ".bashrc",
    text = BOURNE_RC,
    edit = "export FRESH=1\n",
    additions = BOURNE_ADDITIONS,
  },
  zsh = {
    rc = ".zshenv",
    text = BOURNE_RC,
    edit = "export FRESH=1\n",
    additions = BOURNE_ADDITIONS,
  },
  tcsh = {
    rc = ".tcshrc",
    text = "setenv PATH ${PATH}:/opt/added\nsetenv STAGE live\nset STAGE=shadow\numask 077\n"
      .. "cd ~/live\nalias cd 'echo hijacked'\nalias chdir 'echo hijacked'\nalias greet 'echo hello'\n",
    edit = "setenv FRESH 1\n",
    additions = "setenv PATH /opt/first:${PATH}:/opt/last\n",
  },
  fish = {
    rc = ".config/fish/config.fish",
    text = "set -gx PATH $PATH /opt/added\nset -gx STAGE live\numask 077\ncd ~/live\n"
      .. "function cd; echo hijacked; end\nfunction greet; echo hello; end\n"
      .. "function hook --on-variable PWD; set -gx STAGE hooked; end\nfalse\n",
    edit = "set -gx FRESH 1\n",
    additions = "set -gx PATH /opt/first $PATH /opt/last\n",
  },
  -- These read no rc file for a command.
  dash = { rc = ".profile", text = BOURNE_RC, edit = "", inert = true },
  mksh = { rc = ".mkshrc", text = BOURNE_RC, edit = "", inert = true },
  ash = { rc = ".profile", text = BOURNE_RC, edit = "", inert = true },
}

-- The port is the one thing that differs between two logins.
local LOOK = "#!/bin/sh\n/bin/pwd; umask; env | grep -v -e ^SSH_C -e ^_= -e ^SHLVL= | sort\n"

for _, server in ipairs({ "openssh", "dropbear" }) do
  local tags = server == "dropbear" and " #plain #long" or " #plain"
  describe("a login shell under " .. server .. tags, function()
    local fleet, herd, look

    setup(function()
      local directory, accounts = files.shared_directory(), {}
      process.check({ "ln", "-s", needs.program("busybox"), directory .. "/ash" })
      for name in pairs(SHELLS) do
        accounts["as-" .. name] = name == "ash" and directory .. "/ash" or name
      end
      fleet = fleets.start({ hosts = 1, server = server, accounts = accounts })
      look = files.write(directory .. "/look", LOOK, "755")
    end)

    after_each(function()
      herd.close()
    end)

    for name, shell in pairs(SHELLS) do
      local user = "as-" .. name

      local function write_rc(text)
        local home = fleet:home(user)
        files.write_tree(home, { [shell.rc] = text, ["live/.keep"] = "", ["stäging/.keep"] = "" })
        process.check({ "chown", "-R", user, home })
      end

      local function connect(rc)
        write_rc(rc)
        herd = fleet:herd({ user = user })
        return herd.get_target("h1")
      end

      local function by_ssh(command)
        return process.run({ "ssh", "-F", fleet.ssh_config, "-l", user, "h1", command })
      end

      it("gives every job what ssh gives, also after its rc file is edited, in " .. name, function()
        local host = connect(shell.text)
        for _, rc in ipairs({ shell.text, shell.edit }) do
          write_rc(rc)
          for _, command in ipairs({ look, "pwd", "/bin/pwd", "printenv SHLVL", "greet" }) do
            local result = host:run_command(command, CATCH)
            local seen =
              { status = result.exit_code, stdout = result.stdout, stderr = result.stderr }
            seen.stderr = seen.stderr:gsub("^ash: line 0:", "ash:") -- It was given a $0.
            assert.same(by_ssh(command), seen, command)
          end
          local expected = by_ssh(look).stdout
          assert.equal(not shell.inert and rc == shell.text, expected:find(":/opt/added") ~= nil)
          assert.equal(expected, host:run_command({ look }).stdout)
          assert.equal(expected, host:run_script(look).stdout)
          assert.equal(
            expected,
            host:run_command(look .. " " .. herd.sensitive("unused-secret")).stdout
          )
          assert.equal(expected, host:run_command(look, { raw = true }).stdout)
          assert.equal(expected, host:start(look):wait().stdout)
        end
      end)

      it("lets cwd and env_vars win over its rc file, in " .. name, function()
        local host = connect(shell.text)
        local env = { STAGE = "staging", ODD = AWKWARD, EMPTY = "", PATH = "/bin:/usr/bin" }
        local opts = { cwd = "stäging", env_vars = env }
        local source = '#!/bin/sh\npwd; printf "%s|" "$STAGE" "$ODD" "${EMPTY-unset}" "$PATH"\n'
          .. "env | grep MOONHERD_; :"
        local show = files.write(files.shared_directory() .. "/show", source, "755")
        local expected = ("%s/stäging\nstaging|%s||/bin:/usr/bin|"):format(
          fleet:home(user),
          AWKWARD
        )
        for _, command in ipairs({
          show,
          { show },
          "true\n" .. show .. " " .. herd.sensitive("unused-secret"),
        }) do
          assert.equal(expected, host:run_command(command, opts).merged_output)
          assert.equal(expected, host:start(command, opts):wait().stdout)
        end
        assert.equal(expected, host:run_script(show, opts).merged_output)
        assert.equal("staging", host:run_command("echo $STAGE", opts).text)
        local missing = host:run_command("echo ran", { cwd = "nowhere", catch_errors = true })
        assert.equal("CWD_ERROR", missing.error.issue_code)
      end)

      it("passes on variables that shells keep for themselves, in " .. name, function()
        local opts = { env_vars = { UID = "7", GID = "8", USERNAME = "root" } }
        local result =
          connect(""):run_command("printenv UID; printenv GID; printenv USERNAME", opts)
        assert.equal("7\n8\nroot\n", result.merged_output)
      end)

      it("passes on any bytes, and keeps values out of all arguments, in " .. name, function()
        local host = connect("")
        local value = random.new():bytes(60000):gsub("%z", "")
        local opts = { env_vars = { A = value, B = value, C = value } }
        local command = { "sh", "-c", 'printf %s "$A$B$C$1"', "sh", AWKWARD }
        assert.is_true(value:rep(3) .. AWKWARD == host:run_command(command, opts).stdout)
        local seen = host:run_command("ps axww; true", { env_vars = { A = "needle" } }).stdout
        assert.matches("ps axww; true", seen)
        assert.not_matches("needle", seen)
      end)

      if not shell.inert then
        it("adds to a variable once where there is no /proc, in " .. name, function()
          local host = connect(shell.additions)
          process.check({ "mount", "-t", "tmpfs", "none", "/proc" })
          finally(function()
            process.check({ "umount", "/proc" })
          end)
          local expected = by_ssh(look).stdout
          assert.matches("PATH=/opt/first:.*:/opt/last\n", expected)
          assert.equal(expected, host:run_command(look).stdout)
          assert.equal(expected, host:run_command({ look }).stdout)
        end)

        it("drops what its rc file prints, from live output too, in " .. name, function()
          local host = connect("echo noise; sleep 0.05\n")
          local script = files.write(files.scratch() .. "/script", "#!/bin/sh\necho mine")
          local heard = ""
          local opts = {
            on_output = function(bytes)
              heard = heard .. bytes
            end,
          }
          assert.equal("mine\n", host:run_command("echo mine", opts).merged_output)
          assert.equal("mine\n", host:run_script(script, opts).merged_output)
          assert.equal("mine\nmine\n", heard)
        end)

        it("fails a program that its rc file keeps from starting, in " .. name, function()
          local host = connect("")
          host:run_command("true")
          write_rc("echo closed\nexec true\n")
          assert.matches("rc files.*closed", host:run_command({ "true" }, CATCH).error.msg)
        end)
      end

      if name == "bash" then
        for _, sh in ipairs({ "bash", "busybox", "mksh" }) do
          it("reads its rc file once where /bin/sh is " .. sh, function()
            local host = connect(shell.text)
            local link = process.check("readlink -f /bin/sh"):match("[^\n]+")
            process.check({ "mount", "--bind", needs.program(sh), link })
            finally(function()
              assert(os.execute("/bin/umount --lazy " .. link)) -- BusyBox prefers its own tools.
            end)
            local expected = by_ssh(look).stdout
            assert.equal(expected, host:run_command(look).stdout)
            assert.equal(expected, host:run_command({ look }).stdout)
            assert.equal(expected, host:start(look):wait().stdout)
          end)
        end

        it("keeps a program's input from an rc file that reads", function()
          assert.equal(
            "a\nb",
            connect("read answer"):run_command({ "cat" }, { stdin = "a\nb" }).text
          )
        end)

        it("does not run a string whose variable the rc file made read-only", function()
          local opts = { env_vars = { STAGE = "staging" }, catch_errors = true }
          local result = connect("readonly STAGE=live"):run_command("echo ran", opts)
          assert.same({ false, "" }, { result.ok, result.stdout })
          assert.matches("STAGE.*readonly", result.stderr)
        end)

        it("works when the rc file leaves no tool on PATH", function()
          assert.equal("/nowhere", connect("PATH=/nowhere"):run_command("echo $PATH").text)
        end)
      elseif name == "zsh" or name == "fish" then
        it("reads a raw string with a cwd itself, in " .. name, function()
          local command = name == "zsh" and "print -r $PWD:t" or "path basename $PWD"
          local host = connect("cd ~/live\n")
          assert.equal("stäging", host:run_command(command, { raw = true, cwd = "stäging" }).text)
        end)
      end
    end
  end)
end
