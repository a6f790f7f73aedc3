local herd = require("moonherd")
local library = require("moonherd.stdlib.support.library")
local paths = require("moonherd.stdlib.support.paths")

local sh = herd.sh

return herd.resource({
  name = "directory",
  key = "path",
  properties = {
    path = paths.PATH,
    mode = paths.MODE,
    owner = paths.ACCOUNT,
    group = paths.ACCOUNT,
    recursive = "Optional[Boolean]",
  },
  library = library("paths", "directory"),
  touches = paths.touches,

  check = function(want)
    if want.recursive and not want.absent then
      return "'recursive' is only for removing, with absent = true"
    elseif want.recursive and not want.path:find("^/[^/]+/") then
      return "a directory at the top of the file system is never removed with all that it holds"
    end
    return paths.check(want)
  end,

  identity = paths.identity,

  file = paths.file,

  probe = function(want)
    return want.absent and not want.recursive and sh("list_directory %s", want.path) or nil
  end,

  read = function(want, found)
    local have = paths.read(found, "directory")
    for name in found.stdout:gmatch("[^\0]+") do
      have.other = have.other or found.predicted[want.path .. "/" .. name] ~= false and name
    end
    return have
  end,

  diff = paths.diff,

  change = function(want, have, changes)
    if have.exists then
      return paths.correct_attributes(want, have, changes)
    end
    -- It stays private until it has its owner. What is missing above it is made as `mkdir -p` would.
    return (have.has_parent and "" or sh("(umask 022; mkdir -p %s)\n", (paths.split(want.path))))
      .. sh("mkdir -m 700 %s\n", want.path)
      .. paths.attributes({ want.path }, want.owner, want.group, paths.mode(want))
      .. (want.mode and "" or sh("chmod go+rx %s", want.path))
  end,

  predict = function(want, have)
    return not want.absent and paths.predict(want, have, { kind = "directory", mode = "0755" })
      or nil
  end,

  remove = function(want, have)
    if have.other then
      return nil, { kept = ("it holds other data, such as '%s'"):format(have.other) }
    end
    return sh(want.recursive and "rm -rf %s" or "rmdir %s", want.path)
  end,
})
