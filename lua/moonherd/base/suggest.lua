---"Did you mean" for names.
local M = {}

---Edits from `a` to `b`, where swapping two neighbours counts as one.
---@param a string
---@param b string
---@return integer
function M.distance(a, b)
  local before = {}
  local last = {}
  local row = {}
  for j = 0, #b do
    row[j] = j
  end
  for i = 1, #a do
    before, last, row = last, row, before
    row[0] = i
    for j = 1, #b do
      local replace = last[j - 1] + (a:byte(i) == b:byte(j) and 0 or 1)
      row[j] = math.min(last[j] + 1, row[j - 1] + 1, replace)
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        row[j] = math.min(row[j], before[j - 2] + 1)
      end
    end
  end
  return row[#b]
end

---@param name any
---@param known table A list of names, or a table with the names as keys.
---@return string? nearest nil if none is close.
function M.nearest(name, known)
  local wanted = tostring(name):lower()
  local best
  local best_distance = math.min(#wanted // 3 + 1, 4)
  for key, value in pairs(known) do
    local candidate = type(key) == "string" and key or tostring(value)
    if math.abs(#candidate - #wanted) <= best_distance then
      local edits = M.distance(wanted, candidate:lower())
      local better = edits < best_distance
        or (edits == best_distance and (not best or candidate < best))
      if better and edits < #wanted then
        best = candidate
        best_distance = edits
      end
    end
  end
  return best
end

---@param name any
---@param known table As for `nearest`.
---@return string hint " Did you mean 'x'?", or nothing.
function M.hint(name, known)
  local nearest = M.nearest(name, known)
  return nearest and (" Did you mean '%s'?"):format(nearest) or ""
end

return M
