---Seeded random values for property tests. MOONHERD_SEED tries others than the usual ones.
local M = {}

local LONG_FACTOR = 30

local Random = {}
Random.__index = Random

---SplitMix64, so that nothing else that uses math.random can change the sequence.
local function next_bits(random)
  random.state = random.state + 0x9e3779b97f4a7c15
  local z = random.state
  z = (z ~ z >> 30) * 0xbf58476d1ce4e5b9
  z = (z ~ z >> 27) * 0x94d049bb133111eb
  return z ~ z >> 31
end

---From `low` to `high`, both included; any 64-bit integer without them.
function Random:integer(low, high)
  return low and low + (next_bits(self) >> 1) % (high - low + 1) or next_bits(self)
end

---From 0 up to 1.
function Random:float()
  return (next_bits(self) >> 11) / 2 ^ 53
end

function Random:chance(probability)
  return self:float() < probability
end

function Random:pick(list)
  return list[self:integer(1, #list)]
end

function Random:shuffle(list)
  for i = #list, 2, -1 do
    local j = self:integer(1, i)
    list[i], list[j] = list[j], list[i]
  end
  return list
end

function Random:bytes(count)
  local words = {}
  for i = 1, (count + 7) // 8 do
    words[i] = string.pack("i8", next_bits(self))
  end
  return table.concat(words):sub(1, count)
end

-- stylua: ignore
local AWKWARD = {
  "a", "Z", "0", " ", "\t", "\n", "\r", "'", '"', "\\", "$", "`", "!", "*", "?", "~", "#", "%", "&",
  ";", "|", "<", ">", "(", ")", "[", "]", "{", "}", "-", "=", ":", ",", ".", "é", "日", "🌙",
}

---Up to `most` pieces: by default, characters that shells and parsers treat specially.
function Random:text(most, pieces)
  local chosen = {}
  for i = 1, self:integer(0, most) do
    chosen[i] = self:pick(pieces or AWKWARD)
  end
  return table.concat(chosen)
end

-- stylua: ignore
local VALUES = {
  "", "null", "true", "0", "-1", "1.5", "99999999999999999999", "[]", "{}", "[[]]", "[null]", '""',
  '{"a": 1}', '[{"a": []}]', "\0", "\255",
}

---`text` after a few edits: of bytes, or of a whole word or quoted string, which keeps its syntax.
function Random:damage(text, pieces)
  for _ = 1, self:integer(1, 3) do
    local at = self:integer(0, #text)
    local first, last = text:find('"?%f[%w_][%w_.-]+"?', at + 1)
    if first and self:chance(0.5) then
      text = text:sub(1, first - 1) .. self:pick(VALUES) .. text:sub(last + 1)
    else
      text = text:sub(1, at) .. self:text(2, pieces) .. text:sub(at + 1 + self:integer(0, 4))
    end
  end
  return text
end

function M.new(seed)
  return setmetatable({ state = seed or tonumber(os.getenv("MOONHERD_SEED")) or 1 }, Random)
end

---Calls `property(random)` `count` times. A failure names the seed that starts with that case.
function M.check(count, property)
  local first = M.new().state
  for seed = first, first + count - 1 do
    local ok, failure = pcall(property, M.new(seed))
    if not ok then
      error(("with MOONHERD_SEED=%d: %s"):format(seed, tostring(failure)), 0)
    end
  end
end

---Declares a spec that checks `property` `count` times, and a #long one that tries many more cases.
function M.fuzz(it, name, count, property)
  it(name, function()
    M.check(count, property)
  end)
  it(name .. ", many times over #long", function()
    M.check(count * LONG_FACTOR, property)
  end)
end

return M
