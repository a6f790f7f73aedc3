---Reads an ssh_config file, and those that it includes, into blocks.
local failure = require("moonherd.transport.ssh.failure")
local files = require("moonherd.base.files")
local globs = require("moonherd.base.glob")
local keywords = require("moonherd.transport.ssh.config.keywords")
local patterns = require("moonherd.transport.ssh.config.patterns")
local tables = require("moonherd.base.tables")
local tokens = require("moonherd.transport.ssh.config.tokens")
local trim = require("moonherd.base.text").trim
local uv = require("luv")

local M = {}

local DEPTH_MAX = 16
local WRITABLE_BY_ALL = 2
local WITHOUT_ARGUMENT = { all = true, canonical = true, final = true }

---@class moonherd.SshCriterion
---@field name string
---@field negated boolean
---@field argument string?

---A keyword and its value, or an included file.
---@class moonherd.SshEntry
---@field place string The file, the line and the keyword, for messages.
---@field keyword string?
---@field value any
---@field included moonherd.SshFile?
---@field include_for (fun(names: moonherd.SshNames): moonherd.SshFile[])? For a path with tokens.

---The lines under one Host or Match, or before the first.
---@class moonherd.SshBlock
---@field line integer
---@field hosts string[]?
---@field criteria moonherd.SshCriterion[]?
---@field place string?
---@field varies boolean? Whether what it includes depends on the host.
---@field [integer] moonherd.SshEntry

---@class moonherd.SshFile
---@field general moonherd.SshBlock[] Those that any host has to be tried against.
---@field named table<string, moonherd.SshBlock[]> The others, by each name on their Host line.
---@field has_final boolean? Whether a Match here, or in what it includes, asks for a second pass.
---@field varies boolean? As for a block.

---@alias moonherd.SshInclude fun(pattern: string): moonherd.SshFile[]

---Splits as ssh does: at blanks outside quotes, up to a word that starts with `#`.
---@param text string
---@return string[]? words nil if a quote is left open.
local function split_words(text)
  local words = {}
  local at = text:find("[^ \t]")
  while at and text:sub(at, at) ~= "#" do
    local pieces = {}
    local quote
    while true do
      local stop = text:find(quote and "[\\" .. quote .. "]" or "[\\ \t'\"]", at) or #text + 1
      local found = text:sub(stop, stop)
      local following = text:sub(stop + 1, stop + 1)
      pieces[#pieces + 1] = text:sub(at, stop - 1)
      at = stop + 1
      if found == "\\" then
        local escapes = following:find(quote and "[\\'\"]" or "[\\'\" ]")
        pieces[#pieces + 1] = escapes and following or found
        at = escapes and at + 1 or at
      elseif found == "'" or found == '"' then
        quote = not quote and found or nil
      elseif quote then
        return nil
      else
        break
      end
    end
    words[#words + 1] = table.concat(pieces)
    at = text:find("[^ \t]", at)
  end
  return words
end

---@param words string[]
---@return moonherd.SshCriterion[]? criteria nil if one lacks its argument.
local function parse_criteria(words)
  local criteria = {}
  local at = 1
  while words[at] do
    local negation, name, equals, argument = words[at]:match("^(!?)([^=]*)(=?)(.*)$")
    name = name:lower()
    at = at + 1
    if equals == "" and not WITHOUT_ARGUMENT[name] then
      argument = words[at]
      at = at + 1
    end
    if not argument then
      return nil
    end
    criteria[#criteria + 1] = { name = name, negated = negation == "!", argument = argument }
  end
  return criteria
end

---@param name string Of a file.
---@param part string Of a path, between two slashes.
---@return boolean
local function glob_matches(name, part)
  local is_hidden = name:find("^%.") and not part:find("^%.")
  return not is_hidden and globs.matches(part, name)
end

---@param pattern string An absolute path, with wildcards.
---@return string[] paths
local function glob(pattern)
  local paths = { "/" }
  for part in pattern:gmatch("[^/]+") do
    local longer = {}
    local is_wild = part:find("[*?[]")
    for _, path in ipairs(paths) do
      local names = not is_wild and { part } or uv.fs_access(path .. "/.", "r") and files.list(path)
      for _, name in ipairs(names or {}) do
        if not is_wild or glob_matches(name, part) then
          longer[#longer + 1] = files.join(path, name)
        end
      end
    end
    paths = longer
  end
  return paths
end

---@param file moonherd.SshFile
---@param block moonherd.SshBlock
local function index(file, block)
  if block.varies or not (block.hosts and patterns.is_literal(table.concat(block.hosts))) then
    table.insert(file.general, block)
    return
  end
  for _, name in ipairs(block.hosts) do
    local blocks = file.named[name] or {}
    file.named[name] = blocks
    blocks[#blocks + 1] = blocks[#blocks] ~= block and block or nil
  end
end

---@param pattern string A path of an Include line.
---@param place string
---@param include moonherd.SshInclude
---@return moonherd.SshEntry[]
local function include_entries(pattern, place, include)
  if not tokens.is_known_path(pattern) or tokens.unset_variable(pattern) then
    return { { place = place, keyword = "include", value = keywords.UNREAD } }
  end
  pattern = tokens.with_variables(pattern)
  if not pattern:find("%%") then
    return tables.map(include(pattern), function(file)
      return { place = place, included = file }
    end)
  end
  local loaded = {}
  local function include_for(names)
    local expanded = tokens.expand(pattern, names)
    loaded[expanded] = loaded[expanded] or include(expanded)
    return loaded[expanded]
  end
  return { { place = place, include_for = include_for } }
end

---@param blocks moonherd.SshBlock[]
---@return moonherd.SshFile
local function file_of(blocks)
  local file = { general = {}, named = {} }
  for _, block in ipairs(blocks) do
    for _, criterion in ipairs(block.criteria or {}) do
      file.has_final = file.has_final or criterion.name == "final" and not criterion.negated
    end
    for _, entry in ipairs(block) do
      local included = entry.included or {}
      file.has_final = file.has_final or included.has_final
      block.varies = block.varies or included.varies or entry.include_for ~= nil
    end
    file.varies = file.varies or block.varies
    index(file, block)
  end
  return file
end

---@param text string
---@param path string For messages.
---@param include moonherd.SshInclude
---@return moonherd.SshFile
function M.parse(text, path, include)
  local blocks = { { line = 0 } }
  local number = 0
  local function refuse(format, ...)
    failure.raise("CONNECT_ERROR", "%s:%d: " .. format, path, number, ...)
  end

  ---@param written string The keyword.
  ---@param keyword string
  ---@param rest string
  local function add(written, keyword, rest)
    local place = ("%s at %s:%d"):format(written, path, number)
    local words = split_words(rest) or refuse("a quote is not closed") --[[@as string[] ]]
    if not words[1] then
      refuse("%s needs a value", written)
    elseif keyword == "host" then
      table.insert(blocks, { line = number, hosts = words })
    elseif keyword == "match" then
      local criteria = parse_criteria(words) or refuse("the last criterion needs a value")
      table.insert(blocks, { line = number, criteria = criteria, place = place })
    elseif keyword == "include" then
      for _, pattern in ipairs(words) do
        tables.extend(blocks[#blocks], include_entries(pattern, place, include))
      end
    else
      local parser = keywords.parsers[keyword]
      local value = keywords.UNREAD
      if parser then
        value = parser(words, rest)
      end
      if value == nil or rest:find("\0", 1, true) then
        refuse("'%s' is not a value for %s", rest, written)
      end
      table.insert(blocks[#blocks], { place = place, keyword = keyword, value = value })
    end
  end

  for line in text:gmatch("([^\n]*)\n?") do
    number = number + 1
    local written, rest = line:match("^[%s=]*([^%s=#]*)[%s=]*(.*)$")
    local keyword = keywords.ALIASES[written:lower()] or written:lower()
    if written ~= "" and not keywords.IGNORED[keyword] then
      add(written, keyword, trim(rest))
    end
  end
  return file_of(blocks)
end

---@param path string
---@param base string Where a relative Include is looked for.
---@param depth integer?
---@return moonherd.SshFile? file nil if there is none.
function M.load(path, base, depth)
  depth = depth or 0
  local stat = uv.fs_stat(path)
  if not stat or stat.type ~= "file" then
    return nil
  elseif depth > DEPTH_MAX then
    failure.raise("CONNECT_ERROR", "%s includes itself, or is included too deeply", path)
  elseif stat.mode & WRITABLE_BY_ALL ~= 0 then -- It can name commands to run.
    failure.raise("CONNECT_ERROR", "anyone can change %s; run chmod o-w on it", path)
  end
  return M.parse(files.read_text(path), path, function(pattern)
    local included = {}
    for _, found in ipairs(glob(files.join(base, files.expand(pattern)))) do
      included[#included + 1] = M.load(found, base, depth + 1)
    end
    return included
  end)
end

return M
