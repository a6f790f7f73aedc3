return require("bench.support.uploads")({
  title = "Upload 1,000 files of 1 KiB, 20 ms away",
  latency = 20,
  make = [[
    for n in 0 1 2 3 4 5 6 7 8 9; do
      mkdir -p payload/$n
      head -c 100K /dev/urandom | split -b 1K - payload/$n/
    done
  ]],
  others = {
    { "tar into ssh", "tar c payload | ssh h1 tar x -C $DESTINATION" },
    { "rsync", "rsync -a payload h1:$DESTINATION" },
  },
  -- Level means within a tenth.
  goals = { { times = 0.9, than = "tar into ssh" }, { times = 1, than = "rsync" } },
})
