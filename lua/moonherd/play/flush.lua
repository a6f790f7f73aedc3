---The step `herd.flush_handlers`, apart so that start-up need not load plays.
return setmetatable({}, { __name = "moonherd.FlushHandlers" })
