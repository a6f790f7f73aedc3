return require("bench.support.uploads")({
  title = "Upload one file of 256 MiB",
  make = "head -c 256M /dev/urandom >payload",
  others = {
    { "scp", "scp payload h1:$DESTINATION" },
    { "rsync", "rsync --whole-file payload h1:$DESTINATION" },
  },
  -- Level means within a tenth.
  goals = { { times = 0.9, than = "scp" }, { under = 30, measure = "memory" } },
})
