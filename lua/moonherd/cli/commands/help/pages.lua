---Help and the man page, from the commands' own declarations.
local commands = require("moonherd.cli.commands")
local flags = require("moonherd.cli.parse.flags")
local format = require("moonherd.output.format")
local tables = require("moonherd.base.tables")

local M = {}

local ABOUT = "Run work on a fleet of machines, with nothing installed on them"
local USAGE = "moonherd <command> [arguments] [flags]"

local EXIT_STATUS = {
  { "0", "Every target, or the plan, succeeded" },
  { "1", "Any failure" },
  { "2", "With --detailed-exitcodes: nothing failed, and a resource changed or would" },
  { "128+N", "Signal N stopped the run; 141 means that stdout was closed" },
}

local ENVIRONMENT = {
  { "BOLT_PROJECT", "The project, unless --project is given" },
  { "BOLT_INVENTORY", "The text of an inventory" },
  { "MOONHERD_INVENTORY", "The inventory's file, unless --inventoryfile is given" },
  { "MOONHERD_STORE", "The store, unless --store is given" },
  { "MOONHERD_STORE_PASSPHRASE", "What the key of the store's secrets is derived from" },
  { "MOONHERD_IMPORT_PASSPHRASE", "The passphrase of an export, if it is not the store's" },
  { "MOONHERD_NEW_PASSPHRASE", "What 'store rekey' changes the passphrase to" },
  { "NO_COLOR", "If set, no colour is used" },
  { "TRACEPARENT", "The trace that --otlp joins" },
}

---@param command moonherd.CliCommand
---@return string
local function usage(command)
  local words = { command.title }
  for _, argument in ipairs(command.arguments or {}) do
    local word = ("<%s>%s"):format(argument.name, argument.many and "..." or "")
    words[#words + 1] = argument.optional and "[" .. word .. "]" or word
  end
  return table.concat(words, " ") .. " [flags]"
end

---@param list moonherd.Flag[]
---@return string[][]
local function flag_rows(list)
  local rows = {}
  for _, flag in ipairs(list) do
    local term = (flag.short and "-" .. flag.short .. ", " or "    ")
      .. (flag.negatable and "--[no-]" or "--")
      .. flag.name
      .. (flag.value and " " .. flag.value or "")
    local choices = flag.choices and ": " .. table.concat(flag.choices, ", ") or ""
    rows[#rows + 1] = flag.help and { term, flag.help .. choices } or nil
  end
  return rows
end

---@param family moonherd.CliCommand?
---@return string[][]
local function command_rows(family)
  return tables.map(commands.all(family), function(command)
    return { table.concat(command.words, " "), command.summary }
  end)
end

---@param command moonherd.CliCommand
---@return string
local function examples(command)
  local lines = tables.map(command.examples or {}, function(example)
    return ("# %s\n%s"):format(example[1], example[2])
  end)
  return table.concat(lines, "\n\n")
end

---@param command moonherd.CliCommand? nil for the whole program.
---@param columns integer
---@return moonherd.Section[]
function M.sections(command, columns)
  if not command or command.actions then
    return {
      { "", command and command.summary or ABOUT },
      { "Usage", command and command.title .. " <action> [arguments] [flags]" or USAGE },
      { "Commands", command_rows(command) },
      { "", "'moonherd help <command>' shows a command's flags and examples." },
    }
  end
  local about = command.summary
    .. "."
    .. (command.description and "\n\n" .. command.description or "")
  local sections =
    { { "", table.concat(format.wrap(about, columns), "\n") }, { "Usage", usage(command) } }
  sections[#sections + 1] = command.examples and { "Examples", examples(command) } or nil
  sections[#sections + 1] = command.flags and { "Flags", flag_rows(command.flags) } or nil
  local accepted = flags.accepted(command)
  for _, group in ipairs(flags.GROUPS) do
    local rows = flag_rows(tables.filter(group, function(flag)
      return accepted[flag]
    end))
    sections[#sections + 1] = rows[1] and { group.title, rows } or nil
  end
  return sections
end

local ROFF = { ["\\"] = "\\e", ["-"] = "\\-", ["'"] = "\\(aq", ['"'] = "\\(dq" }

---@param text string
---@return string
local function roff(text)
  return (text:gsub("[\\'\"-]", ROFF):gsub("%f[^\n\0]%.", "\\&."))
end

---@return string page In roff.
function M.manual()
  local version = require("moonherd.core.system").version
  local lines = { ('.TH MOONHERD 1 "" "moonherd %s" "User Commands"\n.nh\n.ad l'):format(version) }
  ---@param template string
  ---@param ... string
  local function add(template, ...)
    lines[#lines + 1] = template:format(table.unpack(tables.map({ ... }, roff)))
  end
  ---@param rows string[][]
  local function add_rows(rows)
    for _, row in ipairs(rows) do
      add('.TP\n.B "%s"\n%s', row[1]:match("%S.*"), row[2])
    end
  end
  add(".SH NAME\nmoonherd \\- %s\n.SH SYNOPSIS\n%s", ABOUT:gsub("^%u", string.lower), USAGE)
  add(
    ".SH DESCRIPTION\n%s",
    "Flags may go anywhere and be shortened to a unique prefix; -- ends them. "
      .. "Results go to stdout; progress, prompts, errors and logs go to stderr."
  )
  add(".SH COMMANDS")
  for _, command in ipairs(commands.all()) do
    add('.SS "%s"\n%s. %s', usage(command), command.summary, command.description or "")
    add_rows(flag_rows(command.flags or {}))
    if command.examples then
      add(".PP\n.RS 4\n.EX\n%s\n.EE\n.RE", examples(command))
    end
  end
  add(
    ".SH FLAGS\n%s",
    "A command refuses those that would have no effect on it. Its help lists the rest."
  )
  for _, group in ipairs(flags.GROUPS) do
    add('.SS "%s"', group.title)
    add_rows(flag_rows(group))
  end
  add('.SH "EXIT STATUS"')
  add_rows(EXIT_STATUS)
  add(".SH ENVIRONMENT")
  add_rows(ENVIRONMENT)
  return table.concat(lines, "\n") .. "\n"
end

return M
