---The actions that take something from targets.
local disk = require("moonherd.executor.actions.transfer.disk")
local errors = require("moonherd.base.errors")
local fiber = require("moonherd.fiber")
local files = require("moonherd.base.files")
local transfer = require("moonherd.executor.actions.transfer")
local uv = require("luv")

local M = {}

local ACCESS = tonumber("777", 8)
local MEBIBYTE = 1 << 20
local GIBIBYTE = 1 << 30

---A private directory beside a download's destination, and the file in it that takes the bytes.
---@class moonherd.Spool: moonherd.Sink
---@field directory string
---@field path string
---@field on_progress fun(done: integer, total: integer?)
---@field received integer
---@field kind ("file"|"tree")?
---@field mode integer?
---@field size integer?
local Spool = {}
Spool.__index = Spool

function Spool:begin(kind, mode, size)
  self.kind = kind
  self.mode = mode
  self.size = size
  uv.fs_close(disk.checked(uv.fs_open(self.path, "wx", files.PRIVATE_FILE)))
end

---A target may send for ever, and the controller has other work that needs its disk.
function Spool:check_room()
  local space = disk.checked(uv.fs_statfs(self.directory))
  local reserve = math.min(space.blocks * space.bsize // 20, GIBIBYTE)
  local to_unpack = self.kind == "tree" and self.received or 0
  if space.blocks > 0 and space.bavail * space.bsize < reserve + to_unpack then
    disk.fail(("it would leave no space but the disk's last %d bytes"):format(reserve))
  end
end

---The file is not kept open, as the connections may have taken nearly all descriptors.
function Spool:write(bytes)
  local fd = disk.checked(uv.fs_open(self.path, uv.constants.O_WRONLY | uv.constants.O_APPEND, 0))
  local written, why = files.write_all(fd, bytes)
  local closed, why_not = uv.fs_close(fd)
  disk.checked(written and closed, why or why_not)
  self.received = self.received + #bytes
  if self.received % MEBIBYTE < #bytes then
    self:check_room()
  end
  self.on_progress(self.received, self.size and math.max(self.size, self.received))
end

---@async
function Spool:discard()
  uv.fs_unlink(self.path)
  if not uv.fs_rmdir(self.directory) then
    disk.run({ "rm", "-rf", "--", self.directory })
  end
  uv.fs_rmdir(files.dirname(self.directory)) -- Only if it is empty, after a failure.
end

---@async
---@param path string
---@param opts moonherd.TransferOpts
---@param merge boolean
function Spool:deliver(path, opts, merge)
  local new = self.path
  local mode = transfer.mode(opts)
  local ownership = transfer.ownership(opts)
  if self.kind == "tree" then
    new = self.directory .. "/tree"
    disk.on_tree("unpack", self.path, new, mode)
  end
  if ownership ~= "" then
    disk.run({ "chown", "-Rh", "--", ownership, new })
  end
  if self.kind == "file" then
    disk.checked(uv.fs_chmod(self.path, mode or self.mode & ACCESS))
  end
  if self.kind == "tree" or not uv.fs_rename(new, path) then
    ---@async
    fiber.shield(function()
      disk.on_tree("place", new, path, merge)
    end)
  end
end

---@param name string
---@return string segment URL-encoded, as Bolt does it, and never "." or "..".
local function directory_name(name)
  return (
    name:gsub(name:find("^%.%.?$") and "." or "[^%w_.~-]", function(char)
      return ("%%%02X"):format(char:byte())
    end)
  )
end

---@param runtime moonherd.Runtime
---@param destination string
---@param in_plan boolean
---@return string directory
local function resolve(runtime, destination, in_plan)
  destination = files.expand(destination)
  if not in_plan or destination:find("^/") then
    return files.absolute(destination)
  elseif ("/" .. destination .. "/"):find("/../", 1, true) then
    errors.misuse("download_file: '%s' leads out of the project's downloads directory", destination)
  end
  return files.join(runtime.project.directory, "downloads", destination)
end

---@param source string
---@param separators string The inside of a set.
---@return string
local function last_name(source, separators)
  return (source:gsub("/%.$", ""):match(("([^%s]*)[%s]*$"):format(separators, separators)))
end

---@class moonherd.DownloadAction: moonherd.Action
---@field source string
---@field destination string? The absolute directory that holds one for each target.
---@field receive fun(content: string)? Gets what `read_file` has read.

---@param runtime moonherd.Runtime
---@param source string
---@param destination string
---@param opts moonherd.TransferOpts
---@return moonherd.DownloadAction
function M.to_directory(runtime, source, destination, opts)
  -- A backslash separates names only on Windows. Elsewhere a name may hold one, as systemd's units do.
  local names = { posix = last_name(source, "/"), powershell = last_name(source, "/\\") }
  if names.powershell:find("^%.?%.?$") then
    errors.misuse("download_file: the source '%s' must end in a name", source)
  end
  local in_plan = fiber.context().directory ~= nil
  local root = resolve(runtime, destination, in_plan)

  ---@async
  local function download(shell, directory, job)
    files.make_directories(directory)
    local staging = disk.checked(uv.fs_mkdtemp(directory .. "/.moonherd-XXXXXX"))
    local spool = setmetatable({
      directory = staging,
      path = staging .. "/data",
      received = 0,
      on_progress = job.on_progress,
    }, Spool)
    ---@async
    local _ <close> = fiber.defer(function()
      spool:discard()
    end)
    transfer.for_shell(shell).fetch(shell, source, spool, job)
    spool:deliver(directory .. "/" .. names[shell.kind], opts, not in_plan)
  end

  return {
    name = "download",
    verb = "download_file",
    object = source,
    description = ("file download from %s to %s"):format(source, destination),
    source = source,
    destination = root,
    ---@async
    perform = function(shell, target, job)
      local directory = files.join(root, directory_name(target.safe_name))
      local route = ("'%s' to '%s'"):format(transfer.address(target, source), directory)
      transfer.with_context("download " .. route, "DOWNLOAD_ERROR", download, shell, directory, job)
      local path = directory .. "/" .. names[shell.kind]
      return { value = { path = path, _output = "Downloaded " .. route } }
    end,
  }
end

---@param limit integer
---@return moonherd.Sink|string[] pieces
local function memory_sink(limit)
  local size = 0
  return {
    files_only = true,
    begin = function() end,
    write = function(pieces, bytes)
      size = size + #bytes
      if size > limit then
        disk.fail(("it has more than %d bytes; download it, or raise output_limit"):format(limit))
      end
      pieces[#pieces + 1] = bytes
    end,
  }
end

---The content goes to `receive` and not into the Result, which subscribers may log.
---@param source string
---@param receive fun(content: string)
---@return moonherd.DownloadAction
function M.to_memory(source, receive)
  return {
    name = "download",
    verb = "read_file",
    object = source,
    description = "file read from " .. source,
    source = source,
    receive = receive,
    in_dry_run = true,
    ---@async
    perform = function(shell, target, job)
      local address = ("'%s'"):format(transfer.address(target, source))
      local sink = memory_sink(job.limit)
      local fetch = transfer.for_shell(shell).fetch
      transfer.with_context("read " .. address, "DOWNLOAD_ERROR", fetch, shell, source, sink, job)
      receive(table.concat(sink))
      return { value = { _output = "Read " .. address } }
    end,
  }
end

return M
