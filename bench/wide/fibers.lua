-- stylua: ignore
return {
  { "fibers: an action each", 2000,
    lua = [[return herd.parallelize(herd.get_targets("null://n[1:#]"), function(target)
      return herd.timeout(600, function() return target:run_command("up").text end) end)[#] ]],
    expect = "up on null://n#" },
  { "fibers: a different action each, on a terminal", 1000,
    lua = [[herd.register_transport("slow", { batch = function(_, targets, _, report)
        herd.sleep(0.01)
        report(targets[1], { value = { _output = "up on " .. targets[1].name } })
      end })
      return herd.parallelize(herd.get_targets("slow://n[1:#]"), function(target, i)
        return target:run_command("step " .. i).message end)[#] ]],
    terminal = true, expect = "up on slow://n#" },
  { "fibers: that fail", 2000,
    lua = [[return herd.parallelize(herd.get_targets("null://n[1:#]"), function(target)
      return target:run_command("false") end, { catch_errors = true })[#].kind]],
    expect = "bolt/run-failure" },
  { "fibers: asleep, then cancelled", 5000,
    lua = [[local all = {}
      for i = 1, # do all[i] = herd.background(function() herd.sleep(600 + i % 97) end) end
      herd.sleep(0)
      for _, future in ipairs(all) do future:cancel() end
      return herd.wait(all, { catch_errors = true })[#].msg]],
    expect = "'#' was cancelled" },
  { "fibers: each waiting for the one before", 5000,
    lua = [[local last = herd.background(function() herd.sleep(0) return 0 end)
      for _ = 1, # do
        local before = last
        last = herd.background(function() return before:wait() + 1 end)
      end
      return last:wait()]],
    expect = "#" },
  { "fibers: each starting the next", 5000,
    lua = [[local count = 0
      local function start() count = count + 1; return count < # and herd.background(start) end
      herd.background(start)
      herd.wait()
      return count]],
    expect = "#" },
  { "fibers: all waiting for one", 5000,
    lua = [[local count, slow = 0, herd.background(function() herd.sleep(600) end)
      for _ = 1, # do herd.background(function() count = count + 1; pcall(slow.wait, slow) end) end
      herd.sleep(0)
      slow:cancel()
      herd.wait()
      return count]],
    expect = "#" },
  { "fibers: cleanups and retries", 5000,
    lua = [[local count = 0
      herd.background(function()
        for _ = 1, # do
          herd.defer(function() count = count + 1 end)
          herd.retry(function(attempt) assert(attempt > 1) end, { delay = 0 })
        end
      end):wait()
      return count]],
    expect = "#" },
  { "threads: calls", 300,
    lua = [[local all = {}
      for i = 1, # do all[i] = herd.run_in_thread(function(n) return "got " .. n end, i) end
      return herd.wait(all)[#] ]],
    expect = "got #" },
  { "threads: rows copied", 20000,
    lua = [[local rows = {}
      for i = 1, # do rows[i] = { id = i, name = "row " .. i } end
      return herd.run_in_thread(function(all) return all end, rows):wait()[#].name]],
    expect = "row #" },
}
