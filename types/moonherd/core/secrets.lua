---@meta moonherd.core.secrets
---@class moonherd.core.secrets
---@field PLACEHOLDER string What is shown in a secret's place.
---@field SHORTEST integer Bytes. Shorter secrets are not looked for.
---@field public_names table<string, true> What JSON never masks in fields such as `target` and `status`.
---@field numbers table<number, true> The secrets that JSON masks where they stand as numbers.
local secrets = {}

---Masks one text that comes in pieces.
---@class moonherd.Masker
local Masker = {}

---@param bytes string
---@return string masked What can be shown so far. The last bytes of an unended line are held back.
function Masker:feed(bytes) end

---@return string masked The rest.
function Masker:finish() end

---From now on, these exact bytes are masked.
---@param bytes string
function secrets.add(bytes) end

---@return boolean
function secrets.any() end

---@param text string
---@return boolean
function secrets.found_in(text) end

---@param text string
---@return string masked With the placeholder for each secret, or for several that overlap.
function secrets.hide(text) end

---@return moonherd.Masker
function secrets.masker() end

return secrets
