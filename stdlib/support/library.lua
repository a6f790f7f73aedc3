local home = assert(package.searchpath("moonherd.stdlib", package.path)):match("^(.*)/")

---@param name string
---@return string text In which each line `# include NAME` has become that file.
local function read(name)
  local path = ("%s/modules/moonherd/files/%s"):format(home, name)
  local file <close> = assert(io.open(name:find("%.") and path or path .. ".sh"))
  return (("\n" .. file:read("a")):gsub("\n# include (%S+)", read))
end

---Gives the text of files of shell functions in modules/moonherd/files/, without their comments.
---@param ... string Names of files, where ".sh" is understood.
---@return string
return function(...)
  local texts = {}
  for i, name in ipairs({ ... }) do
    texts[i] = read(name):gsub("\n *#[^\n]*", "")
  end
  return table.concat(texts)
end
