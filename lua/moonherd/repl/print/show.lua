---Values as the REPL shows them: results and lists of records as tables, and the rest as Lua.
local core = require("moonherd.core.result")
local errors = require("moonherd.base.errors")
local format = require("moonherd.output.format")
local json = require("moonherd.core.json")
local known_secrets = require("moonherd.secrets.known")
local printable = require("moonherd.output.printable")
local results = require("moonherd.output.views.results")
local tables = require("moonherd.base.tables")
local targets = require("moonherd.inventory.target")
local text = require("moonherd.base.text")

local M = {}

local DEPTH_MAX = 6
local ITEMS_MAX = 200
local NAMES_COLUMNS = 32

---Cells are clean already, and may have several lines. A row's `colour` is for all but the last.
---Its `long` output goes on in the last column.
---@param stream moonherd.ConsoleStream
---@param rows { colour: moonherd.Colour?, long: moonherd.LongText?, [integer]: string }[] The first has the headings.
local function write_grid(stream, rows)
  local widths = {}
  local lines = {}
  local count = #rows[1]
  local split = tables.map(rows, function(row)
    local cells = { height = 1 }
    for column = 1, count - 1 do
      local parts = {}
      for part in (row[column] .. "\n"):gmatch("([^\n]*)\n") do
        parts[#parts + 1] = part
        widths[column] = math.max(widths[column] or 0, text.length(part))
      end
      cells[column] = parts
      cells.height = math.max(cells.height, #parts)
    end
    return cells
  end)
  for i, cells in ipairs(split) do
    local rest = rows[i][count] .. "\n"
    local at = 1
    local indent = 0
    for line = 1, cells.height do
      local lead = ""
      local last = rest:match("^[^\n]*", at) or ""
      for column = 1, count - 1 do
        local part = cells[column][line] or ""
        lead = lead .. part .. (" "):rep(widths[column] - text.length(part) + 2)
      end
      at = at + #last + 1
      indent = text.length(lead)
      if i == 1 then
        lead = lead .. last
        last = ""
      end
      lead = last == "" and lead:match("^.*%S") or lead
      local colour = i == 1 and "dim" or rows[i].colour
      lines[#lines + 1] = (colour and stream.paint(colour, lead) or lead) .. last .. "\n"
    end
    -- The last cell may be a command's whole output, which is not worth taking apart.
    lines[#lines + 1] = rest:sub(at):gsub("[^\n]+", (" "):rep(indent) .. "%0")
    if rows[i].long then
      stream:write(table.concat(lines))
      stream:write(printable.lines(rows[i].long, (" "):rep(indent)))
      lines = {}
    end
  end
  stream:write(table.concat(lines))
end

---@param result moonherd.Result
---@return string
local function status_of(result)
  if result.ok then
    return result.skipped and "skipped" or "ok"
  elseif results.is_stopped(result) then
    return "stopped"
  end
  return result.exit_code and "exit " .. result.exit_code or "failed"
end

---Hosts that fared the same share a row.
---@param display moonherd.Display
---@param list moonherd.Result[]|moonherd.ResultSet
local function show_results(display, list)
  local has_unshown = #list == 0
  for _, result in ipairs(list) do -- A renderer may just have shown them, as it does an apply's.
    has_unshown = has_unshown or not display.shown[result]
    display.shown[result] = nil
  end
  if not has_unshown then
    return
  end
  local rows = { { "TARGET", "STATUS", "OUTPUT" } }
  for i, fold in ipairs(results.folds(display.out, list, display.streamed)) do
    local names = format.names(fold)
    local who = format.wrap(names .. (fold[2] and (" (%d)"):format(#fold) or ""), NAMES_COLUMNS)
    local result = list[fold.first]
    local is_plain = (fold.reason or ""):find("^The command failed with exit code %d+$")
    local reason = fold.reason and not is_plain and printable.clean(fold.reason, "") or ""
    local output = ("\n" .. fold.output):gsub("\n  ", "\n"):sub(2)
    local long = fold.long
    if long and #long <= printable.MAX_WHOLE_BYTES then
      output = printable.lines(long, "") .. output
      long = nil
    end
    output = (reason .. output):gsub("\n$", "")
    local names_cell = table.concat(who, "\n")
    local colour = fold.category.colour
    rows[i + 1] = { names_cell, status_of(result), output, colour = colour, long = long }
  end
  if rows[2] then
    write_grid(display.out, rows)
  else
    display.out:write("No results\n")
  end
end

local KEY_TYPES = { "number", "boolean", "function", "string", "table", "thread", "userdata" }

---@param a any
---@param b any
local function by_text(a, b)
  return tostring(a) < tostring(b)
end

---@param value table
---@return any[] keys Those of its `__order`, then the rest by type.
local function keys_of(value)
  local meta = getmetatable(value)
  local by_type = {}
  local keys = tables.filter(type(meta) == "table" and meta.__order or {}, function(key)
    return rawget(value, key) ~= nil
  end)
  local listed = tables.set(keys)
  for key in next, value do
    if not listed[key] then
      tables.file_under(by_type, type(key), key)
    end
  end
  for _, kind in ipairs(KEY_TYPES) do
    local list = by_type[kind] or {}
    local is_ordered = kind == "number" or kind == "string"
    table.sort(list, not is_ordered and by_text or nil)
    tables.extend(keys, list)
  end
  return keys
end

---@param value any
---@return string? text nil for a table that is shown by its contents.
local function scalar_text(value)
  local meta = getmetatable(value)
  if type(value) == "string" then
    return (("%q"):format(known_secrets.hide(value)):gsub("\\\n", "\\n"):gsub("\\9", "\\t"))
  elseif value == json.null then
    return "null"
  elseif type(value) == "function" then
    return "function"
  elseif core.is_result(value) then
    return ("Result on %s (%s)"):format(value.target, status_of(value))
  elseif core.is_set(value) then
    return ("ResultSet of %s (%d failed)"):format(text.count(#value, "target"), #value.error_set)
  elseif type(value) ~= "table" or type(meta) == "table" and meta.__tostring then
    return tostring(value)
  end
end

---Our objects lead to the whole instance, with its keys and settings, which is not for the screen.
---@param value table
---@return string class Empty for a table that is not one of them.
---@return table fields Those that the reference lists.
local function public_part(value)
  local meta = getmetatable(value)
  local class = type(meta) == "table" and tostring(rawget(meta, "__name")):match("^moonherd%.(.*)")
  if not class then
    return "", value
  end
  local reference = require("moonherd.reference")
  local fields = {}
  local definition = reference.class_of(value)
  for _, member in ipairs(definition and reference.members(definition) or {}) do
    if not member.params then
      fields[member.name] = rawget(value, member.name)
    end
  end
  return class .. " ", fields
end

---@param value any
---@param room integer Columns for it on one line.
---@param within table The tables around it, as a list and as a set.
---@return string
local function as_lua(value, room, within)
  local plain = scalar_text(value)
  if plain then
    return plain
  elseif within[value] or #within >= DEPTH_MAX then
    return "{...}"
  end
  within[value] = true
  within[#within + 1] = value
  local class, fields = public_part(value)
  local keys = keys_of(fields)
  local items = {}
  for i = 1, math.min(#keys, ITEMS_MAX) do
    local key = keys[i]
    local label = ""
    if type(key) == "string" and key:find("^[%a_][%w_]*$") then
      label = key .. " = "
    elseif key ~= i then
      label = ("[%s] = "):format(scalar_text(key) or tostring(key))
    end
    items[i] = label .. as_lua(rawget(fields, key), room - 2 - #label, within)
  end
  items[#items + 1] = #keys > ITEMS_MAX and ("-- and %d more"):format(#keys - ITEMS_MAX) or nil
  within[value] = nil
  within[#within] = nil
  local line = items[1] and "{ " .. table.concat(items, ", ") .. " }" or "{}"
  if not items[1] or #line <= room and #keys <= ITEMS_MAX and not line:find("\n") then
    return class .. line
  end
  return class .. "{\n  " .. table.concat(items, ",\n"):gsub("\n", "\n  ") .. ",\n}"
end

---@async
---@param target moonherd.Target
---@return table
local function record_of_target(target)
  local record = {
    name = target.name,
    transport = target.transport,
    host = target.host,
    user = target.user,
    groups = table.concat(target.groups, ", ", 1, #target.groups - 1),
  }
  return json.object(record, { "name", "transport", "host", "user", "groups" })
end

---@async
---@param list any[]
---@return string[][]? rows nil unless each item is a Target, or a record of simple values.
local function record_rows(list)
  local names = {}
  local seen = {}
  local records = {}
  for i, item in ipairs(list) do
    records[i] = targets.is(item) and record_of_target(item) or item
    if scalar_text(records[i]) or public_part(records[i]) ~= "" then
      return nil
    end
    for _, key in ipairs(keys_of(records[i])) do
      if type(key) ~= "string" or not scalar_text(records[i][key]) then
        return nil
      elseif not seen[key] then
        seen[key] = true
        names[#names + 1] = key
      end
    end
  end
  local rows = tables.map(records, function(record)
    return tables.map(names, function(name)
      local cell = record[name]
      return format.line(cell == nil and "" or type(cell) == "string" and cell or scalar_text(cell))
    end)
  end)
  table.insert(rows, 1, tables.map(tables.map(names, format.line), string.upper))
  return names[1] and rows
end

---@async
---@param display moonherd.Display
---@param value any
function M.value(display, value)
  local is_list = tables.is_list(value) and rawget(value, 1) ~= nil
  if core.is_set(value) or is_list and #tables.filter(value, core.is_result) == #value then
    return show_results(display, value)
  elseif core.is_result(value) then
    return show_results(display, { value })
  elseif type(value) == "string" then
    return display:print(value == "" and '""' or value)
  elseif errors.is(value) then
    return display:print(("%s: %s"):format(value.kind, value.msg), "red")
  elseif display.shown[value] then -- A play's recap, which is on the screen already.
    display.shown[value] = nil
    return
  end
  local rows = (is_list or targets.is(value)) and record_rows(is_list and value or { value })
  if rows then
    return write_grid(display.out, rows)
  end
  display:print(as_lua(value, (display.out:size() or 100) - 1, {}))
end

---@param display moonherd.Display
---@param err moonherd.Error
---@param set any The results behind it, if it has any.
function M.failure(display, err, set)
  if err.details.file == "repl" and err.details.line == 1 then -- The line just above.
    err.details.file = nil
    err.details.line = nil
  end
  if core.is_set(set) and not err.details.recap then
    show_results(display, set)
    display:note(tostring(err), "red")
  else
    display:error(err)
  end
end

return M
