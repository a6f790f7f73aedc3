local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local scripts = require("moonherd.scripts")

---How bash prints the commands that it has parsed, whatever their layout was.
local function parsed(text)
  local source = ("f() {\n%s\n}; declare -f f"):format(text)
  return process.check({ needs.program("bash"), "-c", source })
end

local function build(name, source)
  local root = files.directory()
  local path = files.write(root .. "/folder/" .. name, source)
  local run = process.run({ "lua5.4", "cmake/scripts.lua", root .. "/out.lua", root, path })
  return files.exists(root .. "/out.lua") and dofile(root .. "/out.lua").folder, run.stderr
end

describe("the compact scripts #plain", function()
  it("mean what their .sh files do, on one line", function()
    local count = 0
    for path in process.check({ "find", "lua/moonherd", "-name", "*.sh" }):gmatch("[^\n]+") do
      local folder, name = path:match("^lua/moonherd/(.*)/(.*)%.sh$")
      assert.not_matches("\n", scripts[folder][name])
      assert.equal(parsed(files.read(path)), parsed(scripts[folder][name]), path)
      count = count + 1
    end
    assert.is_true(count > 0)
  end)

  it("lose comments and blanks, but nothing that is quoted", function()
    local source = '# Why.\nif a && b; then # So.\n  echo \'x | y # z\' "; \\" " $#\nfi\n'
    assert.equal('if a&&b;then echo \'x | y # z\' "; \\" " $#;fi;', build("a.sh", source).a)
    assert.equal("if ($a) {\nb\n}\n", build("a.ps1", "# Why.\nif ($a) {\n\n  b\n}\n").a)
  end)

  it("are refused where a quote spans lines", function()
    local built, complaint = build("a.sh", "true\necho 'a\nb'\n")
    assert.is_false(built)
    assert.matches("a.sh:2: a quote", complaint, 1, true)
  end)
end)
