-- stylua: ignore
return {
  { "plans: calls and messages", 1000,
    files = { ["plans/inner.yaml"] = "parameters: { n: { type: Integer } }\n"
      .. 'steps: [{ message: "call $n" }]\nreturn: "call $n"' },
    lua = 'local last\nfor n = 1, # do last = herd.run_plan("spec::inner", { n = n }) end\nreturn last',
    yaml = "steps:\n«- { name: s#, plan: spec::inner, parameters: { n: # } }\n»return: $s#",
    expect = "call #" },
  { "plans: a hash built by reduce", 2000,
    yaml = "steps: []\nreturn: |\n  [«#, »0].reduce({}) |$all, $n| { $all + { \"k${n}\" => \"v${n}\" } }['k#']",
    expect = "v#" },
  { "plans: parameters", 1000,
    yaml = "parameters:\n«  p#: { type: 'String[1]', default: value # }\n»steps: []\nreturn: $p#",
    expect = "value #" },
  { "plans: listed", 200,
    first = "mkdir plans; for i in $(seq #); do echo 'steps: []' >plans/p$i.yaml; done",
    cli = "plan show", expect = "spec::p#" },
  { "plans: modules", 200,
    first = "for i in $(seq #); do mkdir -p modules/m$i/plans\n"
      .. "echo '{ steps: [], return: in '$i' }' >modules/m$i/plans/init.yaml; done",
    lua = 'local last\nfor n = 1, # do last = herd.run_plan("m" .. n) end\nreturn last',
    expect = "in #" },
  { "expressions: items", 5000,
    yaml = 'steps:\n- name: names\n  eval: |\n    #.map |$n| { "n${n}" }.sort.unique\n'
      .. "- name: index\n  eval: |\n    Hash(($names - ['n0']).map |$name| { [$name, $name.upcase] })\n"
      .. "return: $index.size + 1",
    expect = "#" },
  { "expressions: words of a text", 5000,
    yaml = 'steps:\n- name: text\n  eval: "«wé# »"\n'
      .. "- name: words\n  eval: |\n    $text.regsubst('é', 'e', 'G').split(' ').filter |$w| { $w =~ /^we/ }\n"
      .. "- name: groups\n  eval: |\n    $words.group_by |$w| { $w.length }.values.flatten.join(',')\n"
      .. "return: $groups",
    expect = "we#" },
  { "expressions: results", 2000,
    yaml = "steps:\n- { name: r, command: up, targets: 'null://n[1:#]' }\n"
      .. "- name: said\n  eval: |\n    $r.targets.map |$t| { $r.find($t.name)['stdout'] }\nreturn: $said",
    expect = "up on null://n#" },
  { "JSON and YAML: records", 5000,
    files = { rows = '[«{ "id": #, "tags": ["a", "é\\n"], "load": #.5 },\n»{}]' },
    lua = [[local rows = herd.json.decode(io.open("rows"):read("a"))
      return herd.json.decode(herd.json.encode(herd.yaml.decode(herd.yaml.encode(rows))))[#].load]],
    expect = "#.5" },
  { "JSON and YAML: keys", 10000,
    files = { map = '{ «"key #": "value #",\n»"last": null }' },
    lua = [[local map = herd.json.decode(io.open("map"):read("a"))
      return herd.json.decode(herd.json.encode(herd.yaml.decode(herd.yaml.encode(map))))["key #"] ]],
    expect = "value #" },
  { "REPL: lines", 2000, repl = "«x# = { n = # }\n»x#\n", expect = "n = #" },
  { "REPL: lines of one statement", 300, repl = "x = {\n«  { n = # },\n»}\nx[#]\n", expect = "n = #" },
  { "REPL: items of a value shown", 20000,
    repl = "x = {} for i = 1, # do x['k' .. i] = { i } end\nx\nx.k#\n", expect = "{ # }" },
}
