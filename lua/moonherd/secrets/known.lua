---The secrets that this process has met, so that they are recognised when they come back as plain
---text: in what a target prints, or in a command that was built from one.
local clean = require("moonherd.core.terminal").clean
local json = require("moonherd.core.json")
local secrets = require("moonherd.core.secrets")

local M = {
  PLACEHOLDER = secrets.PLACEHOLDER,
  any = secrets.any,
  found_in = secrets.found_in,
  hide = secrets.hide,
  masker = secrets.masker,
}

---Past this a secret is bulk data, such as a dump, and remembering it would fill the memory.
M.MOST_BYTES = 1 << 20

---@param character string
---@return string
local function percent_encoded(character)
  return ("%%%02X"):format(character:byte())
end

---Also as JSON, a quoted shell word, a URL and our own display would spell it.
---@param text string
local function add_spellings(text)
  secrets.add(text)
  if text:find("[^%w._~-]") then
    secrets.add(json.encode(text):sub(2, -2))
    secrets.add((text:gsub("'", "'\\''")))
    secrets.add((text:gsub("[^%w._~-]", percent_encoded)))
    secrets.add(clean(text))
  end
end

---@param text string Starts with other than white space.
---@return string
local function without_trailing_space(text)
  return text:match("^.*%S")
end

---Each line counts by itself, since diffs, terminals and YAML all change what is between lines.
---@param secret moonherd.Text
function M.add(secret)
  local text = secret:sub(1, M.MOST_BYTES):match("%S.*")
  if not text then
    return
  end
  local has_long_line = false
  for padded in text:gmatch("%S[^\r\n]*") do
    local line = without_trailing_space(padded)
    if #line >= secrets.SHORTEST then
      add_spellings(line)
      has_long_line = true
    end
  end
  text = without_trailing_space(text)
  if not has_long_line and #text >= secrets.SHORTEST then
    add_spellings(text)
  end
end

return M
