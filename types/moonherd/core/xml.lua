---@meta moonherd.core.xml
local xml = {}

---Names are without their namespaces.
---@class moonherd.XmlElement
---@field name string
---@field attributes table<string, string>
---@field text string "" if it has elements inside.

---A document type declaration is refused.
---@param document string
---@return moonherd.XmlElement[]? elements All of them, in the order of their opening tags.
---@return string? why
function xml.elements(document) end

return xml
