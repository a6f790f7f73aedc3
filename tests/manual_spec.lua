local docs = require("tests.support.docs")
local files = require("tests.support.files")

local PAGES = { "README.md", "CONTRIBUTING.md", "CHANGELOG.md", "bench/README.md" }
local MANUAL = {}
for name in pairs(files.read_tree(files.root .. "/docs")) do
  if name:find("%.md$") then
    table.insert(MANUAL, "docs/" .. name)
    table.insert(PAGES, "docs/" .. name)
  end
end

local function prose(path)
  return (files.read(path):gsub("\n```.-\n```", "\n"))
end

---The anchors that GitHub gives a page's headings.
local function anchors(path)
  local found, seen = {}, {}
  for heading in ("\n" .. prose(path)):gmatch("\n#+ ([^\n]*)") do
    local slug = heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-")
    found[seen[slug] and slug .. "-" .. seen[slug] or slug] = true
    seen[slug] = (seen[slug] or 0) + 1
  end
  return found
end

local function broken_links(path)
  local broken, known = {}, {}
  for link in prose(path):gsub("`[^`\n]*`", ""):gmatch("%]%(([^)]*)%)") do
    local file, anchor = link:match("^([^#]*)#?(.*)")
    local to = file == "" and path or path:match(".*/") .. file
    local good = link:find("^https://") or files.exists(to)
    if good and anchor ~= "" and to:find("%.md$") then
      known[to] = known[to] or anchors(to)
      good = known[to][anchor]
    end
    broken[#broken + 1] = not good and link or nil
  end
  return broken
end

describe("the manual #plain", function()
  it("is checked by something that can tell a broken link", function()
    local page = "# A `b.c`\n[1](#a-bc) [2](#gone) [3](gone.md) [4](page.md#a-bc)\n"
    local path = files.write(files.directory() .. "/page.md", page)
    assert.same({ "#gone", "gone.md" }, broken_links(path))
  end)

  it("has no broken link", function()
    for _, page in ipairs(PAGES) do
      assert.same({ [page] = {} }, { [page] = broken_links(files.root .. "/" .. page) })
    end
  end)

  it("has every page in the README", function()
    local readme = files.read(files.root .. "/README.md")
    for _, page in ipairs(MANUAL) do
      assert(readme:find("](" .. page, 1, true), "the README does not link to " .. page)
    end
  end)

  it("has a spec for each page with examples", function()
    local runners = {}
    for path, text in pairs(files.read_tree(files.root .. "/tests")) do
      if path:find("_spec%.lua$") and text:find('tests.support.docs"', 1, true) then
        runners[#runners + 1] = text
      end
    end
    runners = table.concat(runners)
    for _, page in ipairs(MANUAL) do
      for _, block in ipairs(docs.blocks(page)) do
        if docs.is_example(block) then
          assert(runners:find('"' .. page .. '"', 1, true), "no spec runs " .. block.where)
        end
      end
    end
  end)
end)
