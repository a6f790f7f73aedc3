---The secrets that this process has met, so that they are recognised when they come back as plain
---text: in what a target prints, or in a command that was built from one.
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

---The words of ours that programs look for in JSON. The names of targets join them.
-- stylua: ignore
local OWN_WORDS = {
  "success", "failure", "unfinished", "running", "cancelled", "killed", "changed", "unchanged",
  "failed", "skipped", "unreachable", "succeeded", "stopped", "interrupted",
  "command", "script", "task", "upload", "download", "apply", "facts", "remote_exec", "wait_for",
  "wait_until_available", "action",
  "create", "update", "replace", "delete", "stdout", "stderr",
  "trace", "debug", "info", "warn", "error", "fatal",
}

---JSON never masks this text in a field such as `target`, `status` or `type`, whatever secret it holds.
---@param name string
function M.declare_public(name)
  secrets.public_names[name] = true
end

for _, word in ipairs(OWN_WORDS) do
  M.declare_public(word)
end

---@param text string
local function add_spellings(text)
  require("moonherd.secrets.spellings").each(text, secrets.add)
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

---@param value any Anything but a text or a number is passed over.
function M.add_scalar(value)
  if type(value) == "string" then
    M.add(value)
  elseif math.type(value) and value == value then -- NaN can be no key.
    M.add(tostring(value))
    secrets.numbers[value] = M.is(value) or nil
  end
end

---@param value string|number
---@return boolean is_secret Whether all of it is a known secret.
function M.is(value)
  return M.hide(tostring(value)) == M.PLACEHOLDER
end

return M
