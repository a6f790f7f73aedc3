local herd = require("moonherd")
local library = require("moonherd.stdlib.support.library")
local paths = require("moonherd.stdlib.support.paths")
local rules = require("moonherd.stdlib.support.rules")

local sh = herd.sh

return herd.resource({
  name = "archive",
  key = "path",
  properties = {
    path = paths.PATH,
    source = "Optional[String[1]]",
    remote_source = { type = "Optional[String[1]]", path = true },
    strip = { type = "Integer[0, 16]", default = 0 },
    owner = paths.ACCOUNT,
    group = paths.ACCOUNT,
  },
  digest = "sha256",
  library = library("paths", "archive"),

  check = function(want)
    if not want.absent and rules.given(want, "source", "remote_source") ~= 1 then
      return "give one of source and remote_source"
    end
    return paths.check(want)
  end,

  prepare = function(want)
    want.sha256 = want.source and not want.absent and select(2, herd.read_source(want.source))
      or nil
  end,

  file = paths.file,

  probe = function(want)
    local remote = not want.absent and want.remote_source
    return (remote and sh("herd_sha256 <%s || exit\n", remote) or "")
      .. sh("describe_unpacked %s", want.path)
  end,

  read = function(want, found)
    local directory = paths.read(found, "directory")
    local origin = found.stdout:match("unpacked ([^\n]*)")
    local digest = want.sha256 or found.stdout:match("^%x+")
    return {
      exists = origin ~= nil,
      has_directory = directory.exists,
      found_directory = directory.exists and not origin or found.stdout:find("\nfound\n"),
      origin = origin,
      drifted = found.stdout:find("\ndrifted\n"),
      wanted = ("sha256 %s, strip %d, owner %s:%s"):format(
        digest,
        want.strip,
        want.owner or "",
        want.group or ""
      ),
    }
  end,

  diff = function(_, have)
    return {
      exists = not have.exists and { from = false, to = true } or nil,
      archive = have.origin ~= have.wanted and { from = have.origin, to = have.wanted } or nil,
      intact = have.drifted and { from = false, to = true } or nil,
    }
  end,

  change = function(want, have)
    local bytes = want.source and herd.read_source(want.source)
    local who = (want.owner or "") .. (want.group and ":" .. want.group or "")
    local script = {
      sh("umask 022; mkdir -p %s; stage_in %s\n", want.path, want.path),
      bytes and sh("receive ./archive %s\n", #bytes) or "",
      sh("unpack %s\n", want.remote_source or "./archive"),
      ("strip_top\n"):rep(want.strip),
      who ~= "" and sh("chown -hR -- %s tree\n", who) or "",
      sh("install_tree %s %s\n", have.wanted, have.found_directory and "found" or ""),
      have.has_directory and "" or paths.attributes({ "." }, want.owner, want.group),
    }
    return table.concat(script), bytes
  end,
  remove = function(want, have)
    if have.drifted then
      return nil, { kept = "its files have been changed since they were unpacked" }
    end
    local tidy = "rmdir %s 2>/dev/null || echo 'Kept the directory, which holds other data'"
    return sh('cd %s; drop_listed /dev/null; rm -rf "$record"; cd /\n', want.path)
      .. (have.found_directory and "" or sh(tidy, want.path))
  end,
})
