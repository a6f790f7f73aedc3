-- The system's `busted` command may be tied to another version of Lua.
require("busted.runner")({ standalone = false })
