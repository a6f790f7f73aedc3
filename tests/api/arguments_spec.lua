local files = require("tests.support.files")
local reference = require("moonherd.reference")
local refuses = require("tests.support.inventory").refuses

describe("the arguments of public functions", function()
  local herd, target, mark

  before_each(function()
    herd = require("moonherd").new({ project = files.scratch() })
    target, mark = herd.get_target("localhost"), files.scratch() .. "/mark"
  end)

  after_each(function()
    herd.close()
  end)

  it("lose no options to a surplus", function()
    local said = "target:run_command takes 2 arguments, so the table given as argument 3"
    refuses(said, target.run_command, target, { "touch", mark }, nil, { run_as = "nobody" })
    said = "herd.run_command takes 3 arguments, so the table given as argument 4"
    refuses(said, herd.run_command, { "touch", mark }, target, {}, { run_as = "nobody" })
    assert.is_false(files.exists(mark))
    refuses("herd.log.info takes 1 argument,", herd.log.info, "got", { 1 })
    refuses("is given no arguments", herd.background, print, "x")
  end)

  it("are counted as the reference lists them, for every function and method", function()
    local checked = 0
    for class, holder in pairs({ [reference.HERD] = herd, ["moonherd.Target"] = target }) do
      for _, member in ipairs(reference.definitions()[class].members) do
        local fn = member.params and (member.file or ""):find("^api/") and holder[member.name]
        if fn and (member.params[#member.params] or {}).name ~= "..." then
          local first = member.is_method and 1 or 0
          local arguments = { member.is_method and target or nil }
          arguments[first + #member.params + 1] = {}
          refuses("would be ignored", fn, table.unpack(arguments, 1, first + #member.params + 1))
          checked = checked + 1
        end
      end
    end
    assert(checked > 60)
  end)

  it("may end in the extra values of gsub and assert", function()
    assert.equal("b", herd.sensitive(("a"):gsub("a", "b")):unwrap())
    assert.equal("a", herd.sensitive(assert("a", "unset")):unwrap())
  end)

  it("start with the target, for a method", function()
    for _, name in ipairs({ "run_command", "start", "reconnect", "set_var", "read_file" }) do
      refuses("call it with a colon, as in target:" .. name, target[name], "true")
    end
  end)

  it("are explained by help, also for an instance", function()
    for _, fn in ipairs({ herd.run_command, require("moonherd").run_command, target.run_command }) do
      assert.equal("run_command", select(2, reference.find_function(fn)).name)
    end
  end)
end)
