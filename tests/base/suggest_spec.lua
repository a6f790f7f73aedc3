local suggest = require("moonherd.base.suggest")

describe("suggest.nearest", function()
  local known = { "run_as", "catch_errors", "timeout", "web", "db" }

  it("finds slips of the finger, of case and of Bolt's underscore", function()
    for typed, meant in pairs({ _run_as = "run_as", tiemout = "timeout", WEB = "web", wbe = "web" }) do
      assert.equal(meant, suggest.nearest(typed, known))
    end
  end)

  it("offers nothing that is far off", function()
    assert.is_nil(suggest.nearest("frobnicate", known))
    assert.is_nil(suggest.nearest("x", known))
  end)
end)
