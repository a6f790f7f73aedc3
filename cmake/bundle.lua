-- bundle.lua OUTPUT TREE FILE...: writes the files' bytecode as the C table of core/bundle.h.
-- TREE is the directory of the module moonherd, and each FILE is relative to it.
local output = assert(arg[1])
local tree = assert(arg[2])

local escapes = {}
for byte = 0, 255 do
  escapes[string.char(byte)] = ("\\%03o"):format(byte)
end

local rows = {}
for _, file in ipairs({ table.unpack(arg, 3) }) do
  local path = "moonherd/" .. file
  local name = path:gsub("%.lua$", ""):gsub("/init$", ""):gsub("/", ".")
  local source <close> = assert(io.open(tree .. "/" .. file))
  local code = string.dump(assert(load(source:read("a"), "@" .. path)))
  rows[#rows + 1] = ('{"%s", "%s", %d},\n'):format(name, code:gsub("[^%w _]", escapes), #code)
end

local c <close> = assert(io.open(output, "w"))
assert(c:write('#include "bundle.h"\nconst mh_bundled mh_bundle[] = {\n'))
assert(c:write(table.concat(rows), "{0}};\n"))
