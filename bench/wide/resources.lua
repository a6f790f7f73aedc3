local function site(resources)
  return { ["site.lua"] = 'local std = require("moonherd.stdlib")\nreturn ' .. resources }
end

local FILES = '{ «std.file("/srv/wide/#", { content = "n = #" }), »}'

-- stylua: ignore
return {
  { "apply: files", 50,
    files = site(FILES), cli = "apply site.lua -t h1",
    lua = 'return herd.apply("h1", dofile("site.lua"))[1].counts.changed', expect = "#" },
  { "apply: files with nothing to change", 200,
    files = site(FILES), first = "moonherd apply site.lua -t h1",
    lua = 'return #herd.apply("h1", dofile("site.lua"))[1].resources', expect = "#" },
  { "apply: files in a dry run, 10 hosts", 100,
    files = site(FILES), cli = "apply site.lua -t fleet --noop", expect = "/srv/wide/#" },
  { "apply: lines of a diff", 1500,
    first = "seq 0 # >/srv/wide/f; seq 2 3 # >new",
    files = site('{ std.file("/srv/wide/f", { source = "new" }) }'),
    cli = "apply site.lua -t h1 --noop", expect = "1 would change", expect_json = '"changed":true' },
  { "template: tags", 2000,
    files = { big = "«<% if n >= # then %>\nkey# = <%= n %>\n<% end %>\n»" },
    lua = 'return herd.render("./big", { n = # }):sub(-30)', expect = "key# = #" },
  { "template: hosts", 2000,
    files = { small = "name = <%= target.name %>\nport = <%= vars.port or 80 %>\n" },
    lua = [[local text
      for _, target in ipairs(herd.get_targets("null://n[1:#]")) do
        text = herd.render("./small", {}, target)
      end
      return text]],
    expect = "name = null://n#" },
}
