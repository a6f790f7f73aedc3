local Closer = {
  __close = function(self, err)
    self[1](err)
  end,
}

---A value for `local _ <close>` that calls `fn` when the block ends, with the error if there is one.
---@param fn fun(err: any)
---@return table
return function(fn)
  return setmetatable({ fn }, Closer)
end
