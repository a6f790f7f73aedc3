---This machine, as targets with other tools or another user.
local files = require("tests.support.files")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local resources = require("tests.support.resources")

local M = {}

---All the usual programs but those named. It also gives their directory.
function M.without(...)
  local bin = files.directory()
  process.check(
    { "sh", "-ec", 'cp -s /usr/bin/* . 2>/dev/null || :; rm -f "$@"', "sh", ... },
    { cwd = bin }
  )
  return resources.behind("env PATH=" .. bin), bin
end

function M.busybox()
  local bin = files.directory()
  process.check({ needs.program("busybox"), "--install", "-s", bin })
  return resources.behind("env PATH=" .. bin)
end

function M.nobody()
  return resources.behind(
    "setpriv --reuid 65534 --regid 65534 --clear-groups env -C /tmp HOME=/tmp"
  )
end

---A target for each HTTP client, by its name.
function M.http_clients()
  needs.program("curl")
  needs.program("wget")
  return { curl = resources.localhost(), wget = M.without("curl"), BusyBox = M.busybox() }
end

return M
