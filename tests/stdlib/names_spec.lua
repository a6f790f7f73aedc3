local std = require("moonherd.stdlib")

it("names that are options, patterns or shell text are refused #plain", function()
  for _, kind in ipairs({ "user", "group", "package", "service", "sysctl" }) do
    for _, name in ipairs({ "-rf", "a b", "a*", "$(id)", "a\nb", "../a" }) do
      local ok, err = pcall(std[kind], name, { absent = true })
      assert.is_false(ok)
      assert.matches("cannot be the name", err.msg)
    end
  end
end)
