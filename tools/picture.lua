---Writes docs/run.svg, the README's picture: the screen that the demo leaves in a real terminal.
---After `./dev demo`, run it as `lua5.4 tools/picture.lua`. It needs tmux.
local COLUMNS, CELL, LINE, MARGIN, BAR = 80, 8.4, 19, 20, 32
local COMMAND = "plan run plans/demo.lua -t web version=2.0"
local COLOURS = { [31] = "red", [32] = "green", [33] = "yellow", [36] = "cyan" }

local SVG = [[
<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %d %d" role="img">
<title>A rolling play, in which one host fails its health check and is rolled back</title>
<style>
text { font: 14px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; fill: #d5dbe5; white-space: pre }
.bold { font-weight: bold; fill: #fff } .dim { fill: #7d8799 }
.red { fill: #ff7b86 } .green { fill: #7ddc9a } .yellow { fill: #f0c674 } .cyan { fill: #6cc9e8 }
</style>
<rect width="100%%" height="100%%" rx="10" fill="#151a24"/>
<g fill="#394152"><circle cx="26" cy="22" r="6"/><circle cx="46" cy="22" r="6"/><circle cx="66" cy="22" r="6"/></g>
%s
</svg>
]]

local CAPTURE = [[
tmux() { command tmux -u -f /dev/null -L "moonherd-picture-$$" "$@"; }
trap 'tmux kill-server' EXIT
unset NO_COLOR
LC_ALL=C.UTF-8 tmux new-session -d -x %d -y 60 'tools/demo %s; tmux set @status $?; tmux wait-for -S ended; cat'
tmux wait-for ended
tmux capture-pane -e -p
exit "$(tmux show -v @status)"
]]

---@return string screen With the escape sequences of its colours.
local function capture()
  local shell = assert(io.popen(CAPTURE:format(COLUMNS, COMMAND)))
  local screen = shell:read("a")
  assert(shell:close(), "the demo failed:\n" .. screen)
  return screen:match("^.*%S")
end

---@class moonherd.Pen
---@field weight string?
---@field colour string?

---@param pen moonherd.Pen
---@param codes string Of one escape sequence.
local function change(pen, codes)
  for digits in codes:gmatch("%d+") do
    local code = tonumber(digits)
    pen.weight = code == 1 and "bold" or code == 2 and "dim" or code ~= 0 and pen.weight or nil
    pen.colour = COLOURS[code] or code ~= 0 and code ~= 39 and pen.colour or nil
  end
end

---Each run of text is placed at its column, so that columns line up in any font.
---@param line string
---@param pen moonherd.Pen It lasts from line to line.
---@return string spans
local function spans_of(line, pen)
  local spans = {}
  local column = 0
  for codes, run in ("\27[m" .. line):gmatch("\27%[([%d;]*)m([^\27]*)") do
    change(pen, codes)
    if run:find("%S") then
      local class = pen.colour or pen.weight
      spans[#spans + 1] = ('<tspan x="%g"%s>%s</tspan>'):format(
        MARGIN + column * CELL,
        class and (' class="%s"'):format(class) or "",
        run:gsub("[&<>]", { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" })
      )
    end
    column = column + assert(utf8.len(run))
  end
  return table.concat(spans)
end

local rows = {}
local pen = {}
local y = BAR + 8
for line in (capture() .. "\n"):gmatch("(.-)\n") do
  local spans = spans_of(line, pen)
  y = y + LINE
  rows[#rows + 1] = spans ~= "" and ('<text y="%d">%s</text>'):format(y, spans) or nil
end
local width = math.ceil(COLUMNS * CELL) + 2 * MARGIN
local height = y + MARGIN
local file <close> = assert(io.open("docs/run.svg", "w"))
assert(file:write(SVG:format(width, height, width, height, table.concat(rows, "\n"))))
