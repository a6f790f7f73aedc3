---docs.lua [--check]: writes docs/api.md from the annotations, or checks that it is current.
package.path = "build/share/lua/5.4/?.lua;build/share/lua/5.4/?/init.lua;" .. package.path
package.cpath = "build/lib/lua/5.4/?.so;" .. package.cpath

local files = require("moonherd.base.files")
local format = require("moonherd.output.format")
local reference = require("moonherd.reference")
local tables = require("moonherd.base.tables")

local PAGE = "docs/api.md"
local definitions = reference.definitions()
local parts = {}

local function add(text)
  parts[#parts + 1] = text ~= "" and text or nil
end

local function paragraph(text)
  add(table.concat(format.wrap(text, 100), "\n"))
end

local function link(name)
  return ("[%s](#%s)"):format(reference.short(name), reference.short(name):lower())
end

---Markdown has no links within code, so only a type without any is written as code.
local function type_text(type)
  local links = 0
  local linked = type:gsub("[][<*]", "\\%0"):gsub("moonherd%.%u[%w_]*", function(name)
    links = links + (definitions[name] and 1 or 0)
    return definitions[name] and link(name)
  end)
  return links > 0 and reference.short(linked) or "`" .. reference.short(type) .. "`"
end

local function add_table(heading, members)
  local rows = { ("| %s | Type | |\n|---|---|---|"):format(heading) }
  for i, member in ipairs(members) do
    local name = member.is_returned and "returns" or "`" .. member.name .. "`"
    local cells = tables.map({ name, type_text(member.type), member.text }, function(cell)
      return (cell:gsub("|", "\\|"))
    end)
    rows[i + 1] = ("| %s |"):format(table.concat(cells, " | ")):gsub("  |$", " |")
  end
  add(members[1] and table.concat(rows, "\n") or "")
end

local function add_member(level, class, member)
  add(("%s `%s`"):format(level, reference.signature(class, member)))
  paragraph(member.text)
  local rows = tables.merge(member.params)
  for _, returned in ipairs(member.returns or {}) do
    rows[#rows + 1] = tables.merge(returned, { is_returned = true })
  end
  add_table("Name", rows)
end

local function add_definition(it)
  add("### " .. reference.short(it.name))
  paragraph(it.text)
  add(it.type and "Stands for " .. type_text(it.type) .. "." or "")
  local parents = table.concat(tables.map(it.parents, link), " and ")
  add(parents ~= "" and "It also has the fields of " .. parents .. "." or "")
  add_table(
    "Field",
    tables.filter(it.members, function(member)
      return not member.params
    end)
  )
  for _, member in ipairs(it.members) do
    if member.params then
      add_member("####", it, member)
    end
  end
end

add("# API reference")
paragraph(
  "`./dev docs` makes this page from the annotations in the source, which `help(...)` in the "
    .. '[REPL](run/repl.md) shows too. `herd` is `require("moonherd")`, and `std` is '
    .. '`require("moonherd.stdlib")`. A `?` marks what may be left out.'
)

local contents = { "| Section | |\n|---|---|" }
for _, area in ipairs(reference.areas()) do
  local title = area.name:gsub("^%l", string.upper)
  contents[#contents + 1] = ("| [%s](#functions-%s) | %s |"):format(title, area.name, area.text)
end
contents[#contents + 1] = "| [Standard resources](#standard-resources) | The types of `std`. |"
contents[#contents + 1] = "| [Types](#types) | Objects with their methods, and tables of options. |"
add(table.concat(contents, "\n"))

for _, area in ipairs(reference.areas()) do
  add("## Functions: " .. area.name)
  for _, member in ipairs(area) do
    add_member("###", definitions[reference.HERD], member)
  end
end

add("## Standard resources")
add("[Resource types](configure/resource-types.md) says what the properties do.")
for _, member in ipairs(definitions[reference.STDLIB].members) do
  if member.type == "moonherd.ResourceType" then
    add_member("###", definitions[reference.STDLIB], member)
    add_table("Property", reference.properties(require("moonherd.stdlib")[member.name]))
  end
end

add("## Types")
for _, name in ipairs(tables.sorted_keys(definitions)) do
  if name == reference.HERD then
    add("### Herd\n\nThe module, or an instance of it, with the functions above.")
  elseif name ~= reference.STDLIB then
    add_definition(definitions[name])
  end
end

local page = table.concat(parts, "\n\n") .. "\n"
if arg[1] ~= "--check" then
  files.write(PAGE, page)
elseif not files.kind(PAGE) or files.read(PAGE) ~= page then
  print(PAGE .. " is not what the annotations say: run ./dev docs")
  os.exit(false)
end
