local files = require("tests.support.files")
local process = require("tests.support.process")

---Installs the build under `prefix`. That writes in the build tree, so spec files take turns.
return function(prefix)
  process.check({ "flock", files.build, "cmake", "--install", files.build, "--prefix", prefix })
end
