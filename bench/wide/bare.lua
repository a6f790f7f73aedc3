-- Lua alone, for comparison. These take ten times the instructions, so the rest is the caches.
-- stylua: ignore
return {
  { "bare Lua: short strings", 200000,
    bare = "local lines = {}\nfor i = 1, # do lines[i] = tostring(i) end\nprint(lines[#])", expect = "#" },
  { "bare Lua: small tables", 20000,
    bare = [[local rows = {}
      for i = 1, # do rows["row " .. i] = { id = i, tags = { i }, labels = { name = "n" .. i } } end
      print(rows["row #"].id)]],
    expect = "#" },
  { "bare Lua: coroutines", 5000,
    bare = [[local all, count = {}, 0
      local function descend(depth)
        return (depth > 0 and descend(depth - 1) or coroutine.yield()) + 0
      end
      for i = 1, # do all[i] = coroutine.wrap(descend); all[i](20) end
      for i = 1, # do count = count + all[i](1) end
      print(count)]],
    expect = "#" },
}
