local home = assert(package.searchpath("moonherd.stdlib", package.path)):match("^(.*)/")

---Gives the text of shell libraries that the bundled tasks use too, without their comments.
---@param ... string
---@return string
return function(...)
  local texts = {}
  for i, name in ipairs({ ... }) do
    local file <close> = assert(io.open(("%s/modules/moonherd/files/%s.sh"):format(home, name)))
    texts[i] = file:read("a"):gsub("\n *#[^\n]*", "")
  end
  return table.concat(texts)
end
