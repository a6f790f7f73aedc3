local ECHO_TASK = {
  ["modules/m/tasks/init.sh"] = "#!/bin/sh\ncat",
  ["modules/m/tasks/init.json"] = [=[{ "input_method": "stdin", "parameters": {
    "rows": { "type": "Array[Struct[{ id => Integer, name => Pattern[/^row/] }]]" } } }]=],
  ["rows.json"] = '{ "rows": [«{ "id": #, "name": "row é #" }, »{ "id": 0, "name": "row" }] }',
}
local PLAIN_TASK = { ["modules/m/tasks/init.sh"] = "#!/bin/sh\ncat" }
local MAKE_TREE = "mkdir tree; cd tree; seq # | xargs mkdir; for d in *; do echo $d >$d/f$d; done"
local LARGE_FILE = "head -c $((# * 1024)) /dev/urandom >large"

-- stylua: ignore
return {
  { "command: hosts", 2000,
    cli = "command run up -t 'null://n[1:#]'",
    lua = 'return herd.run_command("up", "null://n[1:#]")[#].text', flags = "--verbose",
    yaml = "steps: [{ name: r, command: up, targets: 'null://n[1:#]' }]\nreturn: $r",
    repl = ":use null://n[1:#]\n!up\n_[#].text\n", expect = "up on null://n#" },
  { "command: hosts that fail, on a terminal", 2000,
    cli = "command run false -t 'null://n[1:#]'", status = 1, terminal = true,
    expect = "up on null://n#" },
  { "command: hosts, all records", 2000,
    cli = "command run up -t 'null://n[1:#]' --events e --otlp o --report r --stats",
    expect = "up on null://n#" },
  { "command: hosts, rerun", 2000,
    first = "moonherd command run up -t 'null://n[1:#]'",
    cli = "command run up --rerun all --from-run last", expect = "up on null://n#" },
  { "command: steps", 100,
    lua = 'local r\n«r = herd.run_command("echo step #", "h1")\n»return r[1].text',
    yaml = "steps:\n«- { name: s#, command: echo step #, targets: h1 }\n»return: $s#",
    repl = ":use h1\n«!echo step #\n»", expect = "step #" },
  { "command: steps, all records", 1000,
    yaml = "steps:\n«- { name: s#, command: c#, targets: 'null://n#' }\n»return: $s#",
    flags = "--events e --otlp o --report r --stats", expect = "up on null://n#" },
  { "command: lines of output", 200000,
    cli = "command run 'seq #' -t h1",
    lua = 'return herd.run_command("seq #", "h1")[1].lines[#]',
    yaml = "steps: [{ name: r, command: seq #, targets: h1 }]\n"
      .. "return: $r.first['stdout'].split('\\n')[-1]",
    repl = ":use h1\n!seq #\n_[1].text:sub(-9)\n", expect = "#" },
  { "command: streamed lines", 50000,
    cli = "command run 'seq #' -t h1 --stream --no-verbose", expect = "out: #", expect_json = "#" },
  { "command: KiB of one streamed line", 2000,
    cli = "command run 'head -c $((# * 1024)) /dev/zero | tr -c x x; echo y#' -t h1 --stream", expect = "y#" },
  { "command: KiB of input, 10 hosts", 400,
    lua = [[local line = ("it's é"):rep(146) .. "\n"
      return herd.run_command("wc -l", "fleet", { stdin = line:rep(#) })[10].text]],
    expect = "#" },
  { "command: words and variables", 300,
    lua = [[local words, env = { "sh", "-c", "echo $V#" }, {}
      for i = 1, # do words[3 + i], env["V" .. i] = "it's " .. i, "value " .. i end
      return herd.run_command(words, "fleet", { env_vars = env })[10].text]],
    expect = "value #" },
  { "results: searched and grouped", 2000,
    lua = [[local set = herd.run_command("up", "null://n[1:#]")
      local groups = set:group_by(function(result) return result.text end)
      for _, result in ipairs(set) do assert(set:find(result.target).ok and set.ok) end
      return groups["up on null://n#"].ok_set.names[1] ]],
    expect = "null://n#" },
  { "script: lines, 10 hosts", 3000,
    files = { job = "#!/bin/sh\necho ran #; exit\n«echo 'a line that is number #' \"$HOME\"\n»" },
    cli = "script run job -t fleet", lua = 'return herd.run_script("./job", "fleet")[10].text',
    yaml = "steps: [{ name: r, script: ./job, targets: fleet }]\nreturn: $r", expect = "ran #" },
  { "task: rows of a parameter", 5000,
    files = ECHO_TASK, cli = "task run m --params @rows.json -t h1",
    lua = 'local p = herd.json.decode(io.open("rows.json"):read("a"))\n'
      .. 'return herd.run_task("m", "fleet", p)[1].value.rows[#].name',
    yaml = "parameters: { rows: { type: Array } }\n"
      .. "steps: [{ name: r, task: m, targets: h1, parameters: { rows: $rows } }]\nreturn: $r",
    flags = "$(grep -qs rows case.yaml && echo --params @rows.json)", expect = "row é #" },
  { "task: parameters, half of them secret", 200,
    files = { ["modules/m/tasks/init.sh"] = "#!/bin/sh\necho $PT_p#",
      params = '{ «"p#": "value #", "token#": "the secret #", »"last": 0 }' },
    cli = "task run m --params @params -t h1 --events e", expect = "value #" },
  { "task: hosts with parameters of their own", 1000,
    files = PLAIN_TASK,
    lua = [[return herd.run_task_with("m", "null://n[1:#]", function(target)
      return { name = target.name, password = "that of " .. target.name } end)[#].message]],
    expect = "up on null://n#" },
  { "task: lines that are not JSON", 200000,
    files = { ["modules/m/tasks/init.sh"] = "#!/bin/sh\nseq -f '{ %.0f }.' #" },
    cli = "task run m -t h1", expect = "{ # }" },
  { "task: listed", 200,
    first = "mkdir -p modules/m/tasks; cd modules/m/tasks\n"
      .. "for i in $(seq #); do :>t$i.sh; echo {} >t$i.json; done",
    cli = "task show", expect = "m::t#" },
  { "upload: KiB, 10 hosts", 2000,
    first = LARGE_FILE, cli = "file upload large /srv/wide/large -t fleet",
    lua = 'return herd.upload_file("./large", "/srv/wide/large", "fleet")[10].message',
    expect = "10:/srv/wide/large" },
  { "upload: files", 300,
    first = MAKE_TREE, cli = "file upload tree /srv/wide/tree -t h1",
    lua = 'return herd.upload_file("./tree", "/srv/wide/tree", "h1")[1].message',
    yaml = "steps: [{ name: r, upload: ./tree, destination: /srv/wide/tree, targets: h1 }]\nreturn: $r",
    expect = "1:/srv/wide/tree" },
  { "download: KiB", 10000,
    first = "cd /srv/wide; " .. LARGE_FILE, cli = "file download /srv/wide/large saved -t h1",
    expect = "saved/h1" },
  { "download: files", 300,
    first = "cd /srv/wide; " .. MAKE_TREE, cli = "file download /srv/wide/tree saved -t h1",
    lua = 'return herd.download_file("/srv/wide/tree", "saved", "h1")[1].message',
    yaml = "steps: [{ name: r, download: /srv/wide/tree, destination: saved, targets: h1 }]\nreturn: $r",
    expect = "saved/h1" },
  { "files: KiB written and read", 2000,
    lua = [[local host = herd.get_target("h1")
      host:write_file("/srv/wide/f", ("x"):rep(1024 * #) .. "end #")
      return host:read_file("/srv/wide/f"):sub(-20)]],
    expect = "end #" },
  { "facts and waits: steps", 10,
    lua = [[for _ = 1, # do
        herd.wait_until_available("h1")
        herd.wait_for("h1", { path = "/srv" })
        herd.facts("h1")
      end
      return herd.get_target("h1").facts.os and "known"]],
    expect = "known" },
  { "long jobs: lines of output", 200000,
    lua = 'return herd.get_target("h1"):start("seq #"):wait().text:sub(-9)', expect = "#" },
}
