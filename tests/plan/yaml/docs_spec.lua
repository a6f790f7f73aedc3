local docs = require("tests.support.docs")

describe("the manual", function()
  for _, page in ipairs({ "docs/run/yaml-plans.md", "docs/start/coming-from-bolt.md" }) do
    it("has examples that work in " .. page, function()
      assert.is_true(docs.run(page) > 0)
    end)
  end

  it("lists every function of the language", function()
    local herd <close> = require("moonherd").new({})
    local page = require("tests.support.files").read(
      require("tests.support.files").root .. "/docs/run/yaml-plans.md"
    )
    for _, area in ipairs({ "iteration", "data", "text", "actions", "controller" }) do
      local functions = require("moonherd.plan.puppet.functions." .. area)
      if type(functions) == "function" then
        functions = area == "actions" and functions(herd) or functions({}, herd)
      end
      for name in pairs(functions) do
        assert(page:find("`" .. name .. "`", 1, true), name)
      end
    end
  end)
end)
