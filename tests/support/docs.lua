---Runs the fenced examples of a page of the manual. The words after a fence's language say how:
---
---| Fence | Meaning |
---|---|---|
---| `yaml file=inventory.yaml` | Written to that file in the example's directory |
---| `lua` | Run by stock Lua, with `herd` loaded |
---| `sh` | Run by `sh -e` |
---| `console` | Each `$ ` line is run, and must print the lines under it. `...` matches anything |
---| `sh fails` | Must fail; also for `lua` and `console` |
---| `lua fragment` | Only compiled; any other language is left alone |
local files = require("tests.support.files")
local process = require("tests.support.process")

local M = {}

---The page's blocks: `{ language, text, where, heading }`, and the fence's words as fields.
function M.blocks(page)
  local blocks, number, open, heading = {}, 0, nil, nil
  for line in io.lines(page:find("^/") and page or files.root .. "/" .. page) do
    number = number + 1
    if open and line == "```" then
      blocks[#blocks + 1], open = open, nil
    elseif open then
      open.text = open.text .. line .. "\n"
    elseif line:find("^```") then
      local language, words = line:match("^```(%S*)(.*)")
      open = { language = language, text = "", where = page .. ":" .. number, heading = heading }
      for name, value in words:gmatch("([^%s=]+)=?(%S*)") do
        open[name] = value == "" or value
      end
    else
      heading = line:match("^#+ (.*)") or heading
    end
  end
  assert(not open, page .. " has a fence that is not closed")
  return blocks
end

local function expect_status(block, run)
  if (run.status ~= 0) ~= (block.fails or false) then
    error(("%s ended with %d:\n%s%s"):format(block.where, run.status, run.stdout, run.stderr), 0)
  end
end

local function expect_lines(block, expected, output)
  local position = 1
  for line in expected:gmatch("[^\n]+") do
    local pattern = line:match("^%s*(.-)%s*$"):gsub("%p", "%%%0"):gsub("%%%.%%%.%%%.", "[^\n]*")
    local _, last = output:find(pattern, position)
    if not last then
      error(("%s should print %q, but printed:\n%s"):format(block.where, line, output), 0)
    end
    position = last + 1
  end
end

local RUNNERS = {}

function RUNNERS.lua(block, opts)
  local prelude = 'local herd = require("moonherd"); ' .. (opts.prelude or ""):gsub("\n", " ")
  expect_status(block, process.lua(prelude .. " " .. block.text, opts))
end

function RUNNERS.sh(block, opts)
  expect_status(block, process.run({ "sh", "-ec", block.text }, opts))
end

function RUNNERS.console(block, opts)
  local text = ("\n" .. block.text):gsub("\\\n", ""):gsub("\n%$ ", "\n\0")
  for command, expected in text:gmatch("\0([^\n]*)([^\0]*)") do
    local run = process.run("exec 2>&1; " .. command, opts)
    expect_status(block, run)
    expect_lines(block, expected, run.stdout)
  end
end

---Whether the block is one to run, rather than a file, a fragment or plain text.
function M.is_example(block)
  return RUNNERS[block.language] ~= nil and not block.file and not block.fragment
end

---Runs the page's examples in order, and gives how many ran. Options: `cwd` (a new directory by
---default), `env`, `prelude` (Lua to put before each example) and `heading` (only that section).
function M.run(page, opts)
  opts = setmetatable({ cwd = opts and opts.cwd or files.directory() }, { __index = opts })
  local count = 0
  for _, block in ipairs(M.blocks(page)) do
    if block.language == "lua" then
      assert(load(block.text, "=" .. block.where))
    end
    if block.file then
      files.write_tree(opts.cwd, { [block.file] = block.text })
    elseif M.is_example(block) then
      if not opts.heading or opts.heading == block.heading then
        RUNNERS[block.language](block, opts)
        count = count + 1
      end
    end
  end
  assert(count > 0, page .. " has no example to run")
  return count
end

return M
