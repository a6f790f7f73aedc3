---Output as it comes, in whole lines that name their target.
local clean = require("moonherd.output.printable").clean
local format = require("moonherd.output.format")
local known_secrets = require("moonherd.secrets.known")

local LABELS = { stdout = "out", stderr = "err" }
local CHANNELS = { "stdout", "stderr" }

---A line that never ends is shown in pieces of about this size.
local LONGEST_LINE = 64 << 10

---@param text string
---@return integer length Up to its last line ending. A final CR may be half of one.
local function whole_lines(text)
  local length = (text:match("^.*()\n") or 0)
  length = text:match("^.*()\r[^\r]", length + 1) or length
  return #text - length > LONGEST_LINE and #text or length
end

---@param display moonherd.Display
---@return moonherd.EventHandlers
return function(display)
  ---@type moonherd.EventHandlers
  local handlers = {}
  local out = display.out
  ---By step, target and channel: the line that has not ended yet, and what masks the output.
  ---@type table<integer, table<moonherd.Target, table<moonherd.Channel, { text: string, masker: moonherd.Masker }>>>
  local partial_lines = {}

  ---@param target moonherd.Target
  ---@param channel moonherd.Channel
  ---@param text string
  local function show(target, channel, text)
    if text ~= "" then
      local label = ("[%s] %s:"):format(format.line(target.safe_name), LABELS[channel])
      out:write(clean(text, out.paint(channel == "stderr" and "yellow" or "cyan", label) .. " "))
    end
  end

  function handlers.node_output(event)
    if event.quiet then
      return
    end
    local step = event.step
    local target = event.target
    partial_lines[step] = partial_lines[step] or {}
    local lines = partial_lines[step][target] or {}
    partial_lines[step][target] = lines
    local line = lines[event.channel] or { text = "", masker = known_secrets.masker() }
    lines[event.channel] = line
    local text = line.text .. line.masker:feed(event.bytes)
    local length = whole_lines(text)
    line.text = text:sub(length + 1)
    show(target, event.channel, text:sub(1, length))
  end

  function handlers.node_result(event)
    local target = event.result.target
    local lines = partial_lines[event.step] and partial_lines[event.step][target]
    if lines then
      for _, channel in ipairs(CHANNELS) do
        local line = lines[channel]
        show(target, channel, line and line.text .. line.masker:finish() or "")
      end
      partial_lines[event.step][target] = nil
      display.streamed[event.result] = event.result.action ~= "task" or nil
    end
  end

  function handlers.step_finish(event)
    partial_lines[event.id] = nil
  end

  return handlers
end
