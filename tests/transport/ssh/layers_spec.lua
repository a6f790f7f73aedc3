local files = require("tests.support.files")

-- The compiler refuses a call without a declaration, so a file can call only what it includes.
local MAY_INCLUDE = {
  wire = { wire = true },
  session = { wire = true, session = true },
  channel = { wire = true, session = true, channel = true },
  keys = { keys = true, module = true },
}

it("the SSH core's wire, session and channels each use only what is below", function()
  local seen = {}
  for path, source in pairs(files.read_tree(files.root .. "/core/transport/ssh")) do
    local layer = path:match("^%a+")
    for used in (MAY_INCLUDE[layer] and source or ""):gmatch('#include "transport/ssh/(%a+)') do
      assert(MAY_INCLUDE[layer][used], ("%s includes %s"):format(path, used))
      seen[layer] = MAY_INCLUDE[layer]
    end
  end
  assert.same(MAY_INCLUDE, seen)
end)
