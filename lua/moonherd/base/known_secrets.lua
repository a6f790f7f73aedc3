---The secrets that this process was given, so that they are recognised when they come back as
---plain text: in what a target prints, or in a command that was built from one.
local json = require("moonherd.core.json")
local sensitive = require("moonherd.base.sensitive")

local M = {}

---Shorter ones occur everywhere by chance, and the gaps would spell them out.
local SHORTEST = 4
local NONE = {}

-- A search costs the same however many there are: it stops at their first bytes, and looks up the
-- lengths of those that start alike.
local known, lengths_by_start, is_initial, initials = {}, {}, {}, ""

---@param text string
local function add_form(text)
  if #text < SHORTEST or known[text] then
    return
  end
  local start, initial = text:sub(1, SHORTEST), text:sub(1, 1)
  lengths_by_start[start] = lengths_by_start[start] or {}
  known[text], lengths_by_start[start][#text] = true, true
  if not is_initial[initial] then
    is_initial[initial], initials = true, initials .. initial:gsub("%p", "%%%0")
  end
end

---Each line counts by itself, and also as JSON and a quoted shell word would have it.
---@param secret string
function M.add(secret)
  for line in secret:gmatch("%S[^\r\n]*") do
    line = line:match("^.*%S")
    add_form(line)
    add_form(json.encode(line):sub(2, -2))
    add_form((line:gsub("'", "'\\''")))
  end
end

---@return boolean
function M.any()
  return initials ~= ""
end

---@param text string
---@return boolean
function M.is(text)
  return known[text] == true
end

---@param text string
---@return string text With the placeholder for each secret, or for several that overlap.
function M.hide(text)
  if not M.any() then
    return text
  end
  local pieces, hidden_to = {}, 0
  for at in text:gmatch("()[" .. initials .. "]") do
    ---@cast at -string, +integer
    for length in pairs(lengths_by_start[text:sub(at, at + SHORTEST - 1)] or NONE) do
      local last = at + length - 1
      if last > hidden_to and known[text:sub(at, last)] then
        if at > hidden_to then
          pieces[#pieces + 1] = text:sub(hidden_to + 1, at - 1) .. sensitive.PLACEHOLDER
        end
        hidden_to = last
      end
    end
  end
  return table.concat(pieces) .. text:sub(hidden_to + 1)
end

return M
