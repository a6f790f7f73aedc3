local herd = require("moonherd")
local library = require("moonherd.stdlib.support.library")
local paths = require("moonherd.stdlib.support.paths")
local requests = require("moonherd.stdlib.support.requests")

local sh = herd.sh

---BusyBox takes a URL only as an argument, and a query often holds a signature or a token.
---@param want table
---@param client string What `http_client` printed.
---@return boolean
local function can_fetch(want, client)
  if client == "busybox" then
    return not (want.is_private or want.url:find("?", 1, true))
  end
  return client ~= "none"
end

---@async
---@param want table
---@return string bytes
local function fetch_on_controller(want)
  if herd.is_noop() then
    return ""
  end
  return herd.read_url(want.url, want.sha256, { headers = want.headers })
end

---@async
---@param want table
---@param have table
---@return string script
---@return string? input
local function write(want, have)
  local directory, name = paths.split(want.path)
  local staged = "./" .. name
  local file = paths.new_file(name, "", have)
  local bytes
  if can_fetch(want, have.client) then
    local headers = requests.header_lines(want)
    local patience = math.ceil(want.timeout)
    file.script = sh("download %s %s %s %s %s\n", have.client, want.url, headers, patience, staged)
  else
    bytes = fetch_on_controller(want)
    file.script = sh("receive %s %s\n", staged, #bytes)
  end
  file.script = file.script .. sh("expect_download %s %s\n", staged, want.sha256)
  return (paths.write(directory, { file }, paths.writing(want, have))), bytes
end

return herd.resource({
  name = "download",
  key = "path",
  properties = {
    path = paths.PATH,
    url = { type = "Optional[String[1]]", sensitive = true },
    sha256 = "Optional[String]",
    headers = requests.HEADERS,
    timeout = { type = "Numeric[1]", default = 30 },
    mode = paths.MODE,
    owner = paths.OWNER,
    group = paths.GROUP,
  },
  digest = "sha256",
  library = library("paths", "download"),
  identity = paths.identity,

  -- It has no `touches`, since its server and its client may come from any earlier change.

  check = function(want)
    if want.absent then
      return nil
    elseif not (want.url and want.sha256) then
      return ("'%s' is missing"):format(want.url and "sha256" or "url")
    elseif #want.sha256 ~= 64 or want.sha256:find("%X") then
      return "'sha256' must be 64 hexadecimal digits"
    end
    return requests.check(want) or paths.check(want)
  end,

  prepare = function(want)
    if want.url then
      requests.prepare(want)
    end
    want.sha256 = want.sha256 and want.sha256:lower()
  end,

  conflicts = function(earlier, later)
    if not (earlier.absent or later.absent) and earlier.sha256 ~= later.sha256 then
      return "they disagree on 'sha256'"
    end
  end,

  file = function(want)
    return want.path, want.sha256
  end,

  probe = function(want)
    return not want.absent and "http_client" or nil
  end,

  read = function(_, found)
    local have = paths.read(found, "file")
    have.client = found.text
    return have
  end,

  diff = function(want, have)
    paths.need_parent(want.path, have)
    if have.exists and not have.sha256 then
      error("no permission to read it", 0)
    end
    local changes = paths.diff(want, have)
    changes.sha256 = have.sha256 ~= want.sha256 and { from = have.sha256, to = want.sha256 } or nil
    return changes
  end,

  ---@async
  change = function(want, have, changes)
    if changes.sha256 then
      return write(want, have)
    end
    return paths.correct_attributes(want, have, changes)
  end,

  predict = function(want, have)
    local file = { kind = "file", mode = "0644", sha256 = want.sha256 }
    return not want.absent and paths.predict(want, have, file) or nil
  end,

  remove = function(want)
    return paths.remove({ want.path })
  end,
})
