local home = assert(package.searchpath("moonherd.stdlib", package.path)):match("^(.*)/")

---Gives the text of shell libraries that the bundled tasks use too, without their comments.
---@param ... string Names of files, where ".sh" is understood.
---@return string
return function(...)
  local texts = {}
  for i, name in ipairs({ ... }) do
    local path = ("%s/modules/moonherd/files/%s"):format(home, name)
    local file <close> = assert(io.open(name:find("%.") and path or path .. ".sh"))
    texts[i] = file:read("a"):gsub("\n *#[^\n]*", "")
  end
  return table.concat(texts)
end
