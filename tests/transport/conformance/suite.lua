---What every transport must do. The spec files beside this one run it on each.
local files = require("tests.support.files")
local hosts = require("tests.transport.hosts")
local random = require("tests.support.random")
local uv = require("luv")

local AWKWARD = "-a 'b' \"c\" $d `e` \\ \\\" %f% ü’☃\n'@\n2024-01-02T03:04:05Z\\"
local ODD_NAMES = { "-a b", "it's [$x] *", 'ü☃ "q"\n;' }
local SECRET = "hunter2-" .. ("x"):rep(8)
local HOLDING = "sleep 424242"

local function metadata(name)
  return ([[{"parameters": {"text": {}, "data": {}, "secret": {"sensitive": true}},
    "implementations": [
      {"name": "NAME.sh", "requirements": ["shell"]}, {"name": "NAME.sh", "remote": true},
      {"name": "NAME.ps1", "requirements": ["powershell"]}]}]]):gsub("NAME", name)
end

local PROJECT = {
  ["modules/spec/tasks"] = {
    ["echo.json"] = metadata("echo"),
    ["echo.sh"] = "#!/bin/sh\ncat",
    ["echo.ps1"] = "param($text, $data) ConvertTo-Json -Depth 5 @{ text = $text; data = $data }",
    ["hold.json"] = metadata("hold"),
    ["hold.sh"] = ('#!/bin/sh\nprintf %%s "$PT_secret" >"$PT_text"\n%s &\nwait'):format(HOLDING),
    ["hold.ps1"] = "param($text, $secret) [IO.File]::WriteAllText($text, $secret); /bin/"
      .. HOLDING,
  },
  ["it's a [script].sh"] = '#!/bin/sh\nprintf "%s|" "$@"; exit 4',
  ["it's a [script].ps1"] = '[Console]::Out.Write(($args -join "|") + "|"); exit 4',
}

local DIALECTS = {
  posix = { failing = "echo out | cat; echo err >&2; exit 3", extension = ".sh" },
  powershell = {
    failing = "'out' | Write-Output; [Console]::Error.WriteLine('err'); exit 3",
    extension = ".ps1",
  },
}

local ALL = { "commands", "input", "uploads", "downloads" }

---`busted` is the spec file's `_ENV`. `opts` has the `transport`, if it is not `name`, the `shell`,
---and the list of what it `lacks` out of ALL. Gives a table that will hold the `herd`, the
---`target`, its `settings`, the `shared` directory and the host's `counterpart`.
return function(busted, name, opts)
  local assert, it = busted.assert, busted.it
  local dialect, has, host = DIALECTS[opts.shell or "posix"], {}, {}
  for _, ability in ipairs(ALL) do
    has[ability] = not (opts.lacks or ""):find(ability)
  end
  local herd, target, shared, project

  busted.lazy_setup(function()
    shared, project = files.shared_directory(), files.directory(PROJECT)
    host.settings, host.counterpart = hosts[name](project, shared)
    if name ~= "pcp" and name ~= "remote" then
      host.settings.tmpdir = shared .. "/tmp"
      uv.fs_chmod(files.make_directories(host.settings.tmpdir), tonumber("777", 8))
    end
    herd = hosts.herd(opts.transport or name, host.settings, { "box" }, project)
    target = herd.get_target("box")
    host.herd, host.target, host.shared, host.project = herd, target, shared, project
  end)

  busted.lazy_teardown(function()
    local _ = herd and herd.close()
  end)

  local function given(ability, title, check, attempt)
    it(has[ability] and title or "refuses " .. ability, has[ability] and check or function()
      assert.equal("bolt/not-supported-error", attempt({ catch_errors = true }).error.kind)
    end)
  end

  local function eventually(condition)
    herd.timeout(60, function()
      while not condition() do
        herd.sleep(0.02)
      end
    end)
  end

  local function holding()
    return hosts.command_lines():find(HOLDING, 1, true) ~= nil
  end

  local function assert_stopped()
    eventually(function()
      return not holding()
    end)
    assert.same({}, host.settings.tmpdir and files.list(host.settings.tmpdir) or {})
  end

  it("is available", function()
    assert.is_true(herd.wait_until_available(target, { wait_time = 60 }).ok)
  end)

  given("commands", "runs commands and scripts, with arguments as they are", function()
    local failed = target:run_command(dialect.failing, { catch_errors = true })
    assert.same({ "out\n", "err\n", 3 }, { failed.stdout, failed.stderr, failed.exit_code })
    assert.equal("puppetlabs.tasks/command-error", failed.error.kind)
    local printed = target:run_command({ "printf", "%s|", AWKWARD, "" })
    assert.equal(AWKWARD .. "||", printed.stdout)
    local script = project .. "/it's a [script]" .. dialect.extension
    local ran = target:run_script(script, { arguments = { AWKWARD, "" }, ok_codes = { 4 } })
    assert.same({ AWKWARD .. "||", 4 }, { ran.stdout, ran.exit_code })
  end, function(catching)
    return target:run_command("true", catching)
  end)

  given("input", "passes binary input and output, variables and a directory", function()
    local bytes = random.new():bytes(600000) .. "\16\17\0"
    local result = target:run_command(
      { "sh", "-c", 'printf "%s|%s|" "$VALUE" "$(pwd)"; cat' },
      { stdin = bytes, env_vars = { VALUE = AWKWARD }, cwd = shared }
    )
    assert.is_true(result.stdout == ("%s|%s|"):format(AWKWARD, shared) .. bytes)
  end, function(catching)
    catching.stdin = "text"
    return target:run_command("cat", catching)
  end)

  it("gives a task its parameters as data", function()
    local data = { list = { 1, 2.5, -3, 1 << 40, false, { "nested" } }, none = herd.null }
    local value = target:run_task("spec::echo", { text = AWKWARD, data = data }).value
    assert.same({ AWKWARD, data }, { value.text, value.data })
  end)

  it("runs a play, with the facts that can be had", function()
    local facts
    herd.play({
      targets = target,
      tasks = {
        function()
          facts = target.facts
        end,
      },
    })
    assert.equal(host.settings.tmpdir and "Linux", facts.kernel)
  end)

  local tree, binary = { ["deep/er/empty"] = "" }, random.new():bytes(300000) .. "\0"
  for _, odd in ipairs(ODD_NAMES) do
    tree[odd .. "/" .. odd] = odd .. "\r\n\0"
  end

  given("uploads", "uploads binary files and trees with odd names", function()
    local destination = shared .. "/" .. ODD_NAMES[2]
    target:upload_file(files.write(files.scratch() .. "/binary", binary), destination)
    assert.is_true(files.read(destination) == binary)
    target:upload_file(files.directory(tree), shared .. "/uploaded")
    assert.same(tree, files.read_tree(shared .. "/uploaded"))
    local failed = target:write_file(shared .. "/no/such", "text", { catch_errors = true })
    assert.matches("no/such", failed.error.msg, 1, true)
  end, function(catching)
    return target:write_file(shared .. "/file", "text", catching)
  end)

  given("downloads", "downloads binary files and trees with odd names", function()
    local source = files.write(shared .. "/down " .. ODD_NAMES[3], binary)
    assert.is_true(files.read(target:download_file(source, files.scratch()).value.path) == binary)
    files.write_tree(shared .. "/tree", tree)
    local path = target:download_file(shared .. "/tree", files.scratch()).value.path
    assert.same(tree, files.read_tree(path))
    local failed = target:download_file(shared .. "/none", files.scratch(), { catch_errors = true })
    assert.matches("No such file", failed.error.msg)
  end, function(catching)
    return target:download_file(shared, files.scratch(), catching)
  end)

  it("keeps secrets out of process lists, and stops cancelled work with its children", function()
    local future = herd.background(function()
      target:run_task("spec::hold", { text = shared .. "/got", secret = SECRET })
    end)
    eventually(holding)
    assert.equal(SECRET, files.read(shared .. "/got"))
    assert.is_nil(hosts.command_lines():find(SECRET, 1, true))
    future:cancel()
    assert.is_false(pcall(future.wait, future))
    assert_stopped()
  end)

  it("stops work at its timeout", function()
    local limits = { timeout = opts.shell and 1 or 0.3, catch_errors = true }
    local result = target:run_task("spec::hold", { text = shared .. "/got" }, limits)
    assert.same({ "moonherd/timeout", "Timed out after " .. limits.timeout .. " seconds" }, {
      result.error.kind,
      result.error.msg,
    })
    assert_stopped()
  end)

  return host
end
