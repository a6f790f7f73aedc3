---Temporary directories and file trees. The sandbox throws them away.
local uv = require("luv")

local M = {}

---The checkout.
M.root = assert(uv.fs_realpath(debug.getinfo(1, "S").source:match("^@(.*)/") .. "/../.."))

---The build tree under test.
M.build = os.getenv("MOONHERD_BUILD") or M.root .. "/build"

function M.make_directories(path)
  if not uv.fs_stat(path) then
    M.make_directories(path:match("^(.+)/") or "/")
    assert(uv.fs_mkdir(path, tonumber("755", 8)))
  end
  return path
end

function M.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

---Makes the directories above it too. `mode` is octal text, such as "755".
function M.write(path, content, mode)
  M.make_directories(path:match("^(.+)/") or ".")
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(content))
  if mode then
    assert(uv.fs_chmod(path, tonumber(mode, 8)))
  end
  return path
end

function M.append(path, content)
  local file <close> = assert(io.open(path, "ab"))
  assert(file:write(content))
end

function M.exists(path)
  return uv.fs_lstat(path) ~= nil
end

---Permissions as octal text, such as "644".
function M.mode(path)
  return ("%o"):format(assert(uv.fs_stat(path)).mode & 0xfff)
end

---The names in a directory, sorted.
function M.list(directory)
  local names = {}
  for name in uv.fs_scandir_next, assert(uv.fs_scandir(directory)) do
    names[#names + 1] = name
  end
  table.sort(names)
  return names
end

---Writes `{ ["a/b.txt"] = "text", dir = { ... } }`. Text that starts with `#!` is executable.
function M.write_tree(directory, tree)
  M.make_directories(directory)
  for name, content in pairs(tree) do
    local path = directory .. "/" .. name
    if type(content) == "table" then
      M.write_tree(path, content)
    else
      M.write(path, content, content:find("^#!") and "755" or nil)
    end
  end
  return directory
end

---Each file's content by its relative path. A link reads as "-> TARGET".
function M.read_tree(directory)
  local tree = {}
  local function walk(prefix)
    for _, name in ipairs(M.list(directory .. "/" .. prefix)) do
      local path = directory .. "/" .. prefix .. name
      local kind = assert(uv.fs_lstat(path)).type
      if kind == "directory" then
        walk(prefix .. name .. "/")
      else
        tree[prefix .. name] = kind == "link" and "-> " .. uv.fs_readlink(path) or M.read(path)
      end
    end
  end
  walk("")
  return tree
end

local function new_directory(parent, mode)
  local directory = assert(uv.fs_mkdtemp(parent .. "/spec-XXXXXX"))
  assert(uv.fs_chmod(directory, tonumber(mode, 8)))
  return directory
end

---A new directory that all may read, holding `tree`.
function M.directory(tree)
  return M.write_tree(new_directory(uv.os_tmpdir(), "755"), tree or {})
end

---A new directory that all may write to, as the fleet's accounts must.
function M.shared_directory()
  return new_directory(uv.os_tmpdir(), "777")
end

---A new directory outside /tmp, so that specs can check that a run leaves /tmp as it was.
function M.scratch()
  return new_directory(os.getenv("MOONHERD_SANDBOX") or uv.os_tmpdir(), "755")
end

return M
