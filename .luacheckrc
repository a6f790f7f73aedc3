std = "lua54"
max_line_length = false -- StyLua's job.
self = false
files["tests"] = { std = "+busted" }
files["**/*_spec.lua"] = { std = "+busted" }
files["types"] = { unused_args = false, ignore = { "241" } } -- Classes that are only declared.
