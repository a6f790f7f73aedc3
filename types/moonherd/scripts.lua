---@meta moonherd.scripts
---The .sh and .ps1 files of lua/moonherd/, by folder and then by name without the extension.
---cmake/scripts.lua writes this module.
---
---Comments and indentation are left out, and each .sh file becomes one line that more commands may
---follow. So in those files a quote ends on its own line, a `case` pattern shares a line with its
---first command, and there are no here-documents.
---@type table<string, table<string, string>>
local scripts = {}

return scripts
