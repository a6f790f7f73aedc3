local files = require("tests.support.files")

local CONFIG = [[
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
tmp_dir = "%s/tmp"
]]

local STORAGE = '[storage]\ndriver = "vfs"\ngraphroot = "%s/graph"\nrunroot = "%s/run"\n'

---The variables that give Podman new, empty storage and settings that work in the sandbox.
return function()
  local home = files.scratch()
  return {
    CONTAINERS_CONF = files.write(home .. "/containers.conf", CONFIG:format(home)),
    CONTAINERS_STORAGE_CONF = files.write(home .. "/storage.conf", STORAGE:format(home, home)),
  }
end
