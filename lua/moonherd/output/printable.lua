---Makes text and values fit to leave the process: with known secrets masked, and in pieces where
---the whole may be too large for memory.
local device = require("moonherd.core.terminal")
local json = require("moonherd.core.json")
local known_secrets = require("moonherd.secrets.known")
local redact = require("moonherd.secrets.redact")

local M = {}

---A longer text is made piece by piece, only as fast as it is written.
M.MAX_WHOLE_BYTES = 64 << 10

local TAIL_BYTES = 256
local CUT_CHARACTER = "[\xC2-\xF4][\x80-\xBF]?[\x80-\xBF]?$"
---Ends of a piece that the next one may complete: a line ending, a colour code, a character.
local INCOMPLETE_ENDS = { "\r+$", "\27%[?[0-;]*$", CUT_CHARACTER }
local INCOMPLETE_URL = { ":/?$", "://[^/@%s]*$" }

---As `terminal.clean`, with secrets masked. Dropping a colour code may join two halves of one.
---@param text string
---@param prefix string?
---@return string
function M.clean(text, prefix)
  return known_secrets.hide(device.clean(known_secrets.hide(text), prefix))
end

---@param next_piece fun(): string?
---@param convert fun(piece: string): string
---@param finish fun(): string Gives what `convert` has held back.
---@return fun(): string?
local function converted(next_piece, convert, finish)
  local ended = false
  return function()
    if ended then
      return nil
    end
    local piece = next_piece()
    ended = not piece
    return piece and convert(piece) or finish()
  end
end

---@param next_piece fun(): string?
---@return fun(): string?
local function masked(next_piece)
  if not known_secrets.any() then
    return next_piece
  end
  local masker = known_secrets.masker()
  return converted(next_piece, function(piece)
    return masker:feed(piece)
  end, function()
    return masker:finish()
  end)
end

---@param next_piece fun(): string?
---@param incomplete_ends string[]
---@return fun(): string? next_piece Of pieces that have none of those ends.
local function rechunk(next_piece, incomplete_ends)
  local held = ""
  return converted(next_piece, function(piece)
    local text = held .. piece
    local tail = text:sub(-TAIL_BYTES)
    held = ""
    for _, pattern in ipairs(incomplete_ends) do
      held = tail:match(pattern) or held
    end
    return held == "" and text or text:sub(1, -#held - 1)
  end, function()
    return held
  end)
end

---As `clean` with a prefix, for a text of any size.
---@param text moonherd.Text|moonherd.Printable
---@param prefix string
---@return moonherd.Printable
function M.lines(text, prefix)
  local is_in_pieces = type(text) == "function"
  if not is_in_pieces and (type(text) == "string" or #text <= M.MAX_WHOLE_BYTES) then
    return M.clean(tostring(text), prefix)
  end
  ---@cast text any
  local next_piece = is_in_pieces and text or text:pieces()
  local in_line = false
  return masked(converted(rechunk(masked(next_piece), INCOMPLETE_ENDS), function(piece)
    if piece == "" then
      return ""
    end
    local first = in_line and #prefix + 1 or 1
    in_line = not piece:find("^[\r\n]", -1)
    local cleaned = device.clean(piece, prefix)
    return (first > 1 or in_line) and cleaned:sub(first, in_line and -2 or -1) or cleaned
  end, function()
    return in_line and "\n" or ""
  end))
end

---@param parts moonherd.Text[] From `json.encode_parts`.
---@return fun(): string?
local function json_pieces(parts)
  local index = 0
  local next_of_text ---@type (fun(): string?)?
  return function()
    local piece = next_of_text and next_of_text()
    if piece then
      return json.encode(piece, { masked = true }):sub(2, -2) -- A colour code may split a secret.
    end
    index = index + 1
    local part = parts[index]
    if type(part) == "userdata" then
      ---@cast part moonherd.LongText
      next_of_text = rechunk(masked(part:pieces()), INCOMPLETE_ENDS)
      return ""
    end
    return part --[[@as string?]]
  end
end

---The value as JSON, with secrets masked in its strings.
---@param value any
---@param opts { pretty: boolean?, ending: string? }?
---@return moonherd.Printable
function M.json(value, opts)
  opts = opts or {}
  local parts = json.encode_parts(value, { pretty = opts.pretty, masked = true })
  parts[#parts] = parts[#parts] .. (opts.ending or "")
  if not parts[2] then
    return parts[1] --[[@as string]]
  end
  local size = 0
  for _, part in ipairs(parts) do
    size = size + #part
  end
  if size > M.MAX_WHOLE_BYTES then
    return json_pieces(parts)
  end
  local pieces = {}
  for piece in json_pieces(parts) do
    pieces[#pieces + 1] = piece
  end
  return table.concat(pieces)
end

---@param text moonherd.Printable
---@return moonherd.Printable
function M.without_url_passwords(text)
  if type(text) == "string" then
    return redact.without_url_passwords(text)
  end
  local next_piece = rechunk(text, INCOMPLETE_URL)
  return function()
    local piece = next_piece()
    return piece and redact.without_url_passwords(piece)
  end
end

return M
