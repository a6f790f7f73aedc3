local conform = require("tests.transport.conformance.suite")
local files = require("tests.support.files")
local hosts = require("tests.transport.hosts")
local process = require("tests.support.process")

describe("PowerShell over ssh #plain", function()
  local host = conform(_ENV, "powershell", { transport = "ssh", shell = "powershell" })

  local function run(command, opts)
    opts = opts or {}
    opts.catch_errors = true
    return host.target:run_command(command, opts)
  end

  local function task(name, tree, params, settings)
    local project = files.directory({ ["modules/" .. name .. "/tasks"] = tree })
    local merged = require("moonherd.base.tables").merge(host.settings, settings)
    local herd = hosts.herd("ssh", merged, { "box" }, project)
    finally(herd.close)
    return herd.run_task(name, "box", params, { catch_errors = true })[1]
  end

  it("fails as the last statement did, without losing a table before it", function()
    local result = run("[pscustomobject]@{ Name = 'row' }; /bin/sh -c 'exit 7'")
    assert.equal(7, result.exit_code)
    assert.matches("row", result.stdout)
  end)

  it("runs a command made of named blocks, and fails as the last of them did", function()
    local result = run("end { 'last'; /bin/sh -c 'exit 7' } begin { 'first' } # done")
    assert.same({ 7, "first\nlast\n" }, { result.exit_code, result.stdout })
  end)

  it("keeps a table that precedes exit or throw, and a program's exact bytes", function()
    for ending, code in pairs({ ["exit 5"] = 5, ["throw 'no'"] = 1 }) do
      local result =
        run("/bin/printf '\\377\\r'; $null; [pscustomobject]@{ Name = 'row' }; " .. ending)
      assert.equal(code, result.exit_code)
      assert.matches("^\255\r%s*Name\n%-+\nrow\n", result.stdout)
    end
  end)

  it("goes on after a statement that fails, and fails if that was the last", function()
    local result = run("1 / 0; 'after'; No-Such-Command")
    assert.same({ 1, "after\n" }, { result.exit_code, result.stdout })
    assert.matches("divide by zero.*No%-Such%-Command", result.stderr)
  end)

  it("marks a script as UTF-8, which Windows PowerShell would not assume", function()
    local script =
      "<# é #> @{ first = [IO.File]::ReadAllBytes($PSCommandPath)[0] } | ConvertTo-Json"
    assert.equal(0xEF, task("marked", { ["init.ps1"] = script }, {}).value.first)
  end)

  it("reports what is thrown as plain text, and gives $input its lines", function()
    local result = run("throw (@($input) -join ',')", { stdin = "ü\r\nb\n" })
    assert.equal(1, result.exit_code)
    assert.matches("ü,b", result.stderr, 1, true)
    assert.is_nil(result.stderr:find("[\27<]"))
  end)

  it("runs nothing of a command that does not parse, or without its directory", function()
    local result = run("'ran'; if (")
    assert.same({ 1, "" }, { result.exit_code, result.stdout })
    assert.equal("CWD_ERROR", run("'ran'", { cwd = "/no/such" }).error.issue_code)
  end)

  it("refuses what it cannot do", function()
    assert.equal("bolt/not-supported-error", run("1", { run_as = "root" }).error.kind)
    assert.equal("bolt/not-supported-error", run("1", { tty = true }).error.kind)
    assert.equal("bolt/validation-error", run("'\xFF'").error.kind)
    local alike = task("alike", { ["init.ps1"] = "" }, { map = { key = 1, KEY = 2 } })
    assert.matches("cannot tell the keys 'KEY' and 'key' apart", alike.error.msg)
    assert.equal("FILETYPE_ERROR", task("odd", { ["init.xyz"] = "" }, {}).error.issue_code)
  end)

  it("keeps text from a batch file, which would run it", function()
    local batch = files.write(host.shared .. "/run.bat", "#!/bin/sh\n", "755")
    assert.equal("EXEC_ERROR", run({ batch, "a&b" }).error.issue_code)
  end)

  it("gives an interpreter's task both stdin and variables, in the default tmpdir", function()
    local script = 'printf \'{"variable":"%s","stdin":%s}\' "$PT_a" "$(cat)"'
    local settings = { interpreters = { sh = "/bin/sh" } }
    local kept = host.settings.tmpdir
    host.settings.tmpdir = nil
    local result = task("both", { ["init.sh"] = script }, { a = "ü" }, settings)
    host.settings.tmpdir = kept
    assert.same({ "ü", "ü" }, { result.value.variable, result.value.stdin.a })
  end)

  it("shows a script none of its own variables, and keeps a table that precedes exit", function()
    local script = '[pscustomobject]@{ Seen = "<$path$parent$directory$job$name$file>" }; exit 2'
    local result = task("clean", { ["init.ps1"] = script }, { a = 1 })
    assert.matches("<>", result.value._output)
  end)

  it("leaves nothing of an upload that is cancelled", function()
    local large, destination = files.scratch() .. "/large", files.shared_directory()
    process.check({ "truncate", "--size=100G", large })
    local future = host.herd.background(function()
      host.target:upload_file(large, destination)
    end)
    host.herd.timeout(60, function()
      while not files.list(destination)[1] do
        host.herd.sleep(0.005)
      end
    end)
    future:cancel()
    assert.is_false(pcall(future.wait, future))
    assert.same({}, files.list(destination))
  end)

  it("has the helper for tasks", function()
    local result = task("helped", {
      ["init.json"] = '{"files": ["powershell_task_helper/files/BoltPwshHelper/"]}',
      ["init.ps1"] = [[param($_installdir)
        Import-Module "$_installdir/powershell_task_helper/files/BoltPwshHelper"
        Write-BoltError -Message (ConvertTo-JsonString 'a"b') -Kind mine/bad]],
    }, { undeclared = 1 })
    assert.same({ "mine/bad", 'a\\"b' }, { result.error.kind, result.error.msg })
  end)

  it("gathers facts, also as a task", function()
    local facts = host.herd.facts(host.target).box
    assert.same({ "Linux", "sandbox" }, { facts.kernel, facts.hostname })
    assert.is_true(facts.cpus > 0 and facts.memory > 0)
    assert.same(facts.os, host.target:run_task("facts").value.os)
  end)

  it("gives a script named parameters, also one saved with a BOM and CRLF", function()
    local source = '\u{FEFF}param([switch]$Force, [int]$Count)\r\n"$Force $Count é"\r\n'
    local script = files.write(files.scratch() .. "/named.ps1", source)
    local result = host.target:run_script(script, { pwsh_params = { Force = true, Count = 3 } })
    assert.equal("True 3 é\n", result.stdout)
    local step = "{ name: r, script: named.ps1, targets: $targets, pwsh_params: { Count: $n } }"
    local text = "{ parameters: { targets: , n: }, steps: [%s], return: $r }"
    local plan = files.write(script .. ".yaml", text:format(step))
    local set = host.herd.run_plan(plan, { targets = host.target, n = 4 })
    assert.equal("False 4 é\n", set.first.stdout)
  end)

  it("merges a tree into one that is there, and replaces a file", function()
    local old = { kept = "kept", ["a/replaced"] = "old" }
    local destination = host.shared .. "/merged"
    files.write_tree(destination .. "/site", old)
    process.check({ "chown", "-R", "win", destination })
    local source = files.directory({ site = { ["a/replaced"] = "new", ["b/added"] = "added" } })
    host.target:upload_file(source .. "/site", destination)
    assert.same(
      { ["site/kept"] = "kept", ["site/a/replaced"] = "new", ["site/b/added"] = "added" },
      files.read_tree(destination)
    )
    host.target:write_file(destination .. "/secret", host.herd.sensitive("s"))
    assert.equal("600", files.mode(destination .. "/secret"))
  end)
end)
