local format = require("moonherd.output.format")

describe("output.format", function()
  it("words times as Bolt does", function()
    assert.equal("0.52 sec", format.duration(0.521))
    assert.equal("1 min, 0 sec", format.duration(59.999))
    assert.equal("1 hr, 2 min, 5 sec", format.duration(3725))
  end)

  it("gives sizes a unit", function()
    assert.same({ "512 B", "1.5 MiB" }, { format.bytes(512), format.bytes(1.5 * 2 ^ 20) })
  end)

  it("writes names that count upwards as a range, and no others", function()
    assert.same(
      { "web[08:10].eu", "db" },
      format.ranges({ "web08.eu", "web09.eu", "web10.eu", "db" })
    )
    assert.same({ "n[9:11]", "n13" }, format.ranges({ "n9", "n10", "n11", "n13" }))
    assert.same({ "a1", "a2", "b3" }, format.ranges({ "a1", "a2", "b3" }))
    assert.same({ "a1", "a02", "a3" }, format.ranges({ "a1", "a02", "a3" }))
  end)

  it("cuts text between characters", function()
    assert.equal("üüü...", format.shorten(("ü"):rep(10), 6))
  end)
end)
