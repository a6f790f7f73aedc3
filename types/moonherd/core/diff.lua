---@meta moonherd.core.diff
local diff = {}

---@class moonherd.DiffOpts
---@field context integer? Unchanged lines around a change; by default 3.
---@field old_name string? With both names, the `---` and `+++` lines come first.
---@field new_name string?

---As `diff -u`, in time that grows with the size alone. Bytes pass through as they are.
---@param old string
---@param new string
---@param opts moonherd.DiffOpts?
---@return string diff Empty if the texts are equal.
function diff.unified(old, new, opts) end

return diff
