-- stylua: ignore
return {
  { "inventory: hosts in detail", 2000,
    files = { ["i.yaml"] = "targets:\n«- { uri: n#.example, alias: a#, vars: { slot: # } }\n»" },
    cli = "inventory show -i i.yaml -t all --detail", expect = "n#.example" },
  { "inventory: hosts read by a plan", 2000,
    files = { ["inventory.yaml"] = "config: { ssh: { user: ops } }\n"
      .. "targets:\n«- { uri: n#.example, facts: { os: { name: x# } } }\n»" },
    lua = [[local last
      for _, target in ipairs(herd.get_targets("all")) do last = target.user .. target.facts.os.name end
      return last]],
    yaml = "steps:\n- name: said\n  eval: |\n"
      .. "    get_targets('all').map |$t| { \"${t.user}${t.facts['os']['name']}\" }\nreturn: $said",
    expect = "opsx#" },
  { "inventory: groups", 1000,
    files = { ["i.yaml"] = "groups:\n«- { name: g#, vars: { v: # }, targets: [n#, shared] }\n»" },
    cli = "inventory show -i i.yaml -t 'g*' --where vars.v=#", expect = "n#" },
  { "inventory: groups listed", 2000,
    files = { ["i.yaml"] = "groups:\n«- { name: g#, targets: [n#] }\n»" },
    cli = "group show -i i.yaml", expect = "g#" },
  { "inventory: groups of groups", 100,
    files = { ["i.ini"] = "«[g#]\nn#\n[g#:vars]\nv#=#\n[p#:children]\ng#\n»[top:children]\n«p#\n»" },
    cli = "inventory show -i i.ini -t top --detail", expect = "v#" },
  { "inventory: depth of groups", 100,
    files = { ["i.ini"] = "[top:children]\n«g#\n[g#:vars]\nv#=#\n[g#:children]\n»last\n[last]\nn[1:20]\n" },
    cli = "inventory show -i i.ini -t top --detail", expect = "v#" },
  { "inventory: vars of a group, 20 hosts", 500,
    files = { ["i.yml"] = "all:\n  hosts:\n    n[1:20]:\n  vars:\n«    v#: { list: [#, x] }\n»" },
    cli = "inventory show -i i.yml -t all --detail", expect = "v#" },
  { "inventory: files of host_vars", 500,
    files = { ["i.ini"] = "[g]\nn[1:#]\n" },
    first = "mkdir host_vars; for i in $(seq #); do echo slot: $i >host_vars/n$i.yml; done",
    cli = "inventory show -i i.ini -t g --where vars.slot=#", expect = "n#" },
  { "inventory: references to plugins", 1000,
    files = { ["i.yaml"] = "targets:\n"
      .. "«- { uri: n#, vars: { v: { _plugin: env_var, var: V#, default: value # } } }\n»" },
    cli = "inventory show -i i.yaml -t all --where 'vars.v=value #'", expect = "n#" },
  { "inventory: listed names", 2000,
    files = { ["i.ini"] = "[g]\n«n# a=# b='x y'\n»", names = "«n#\n»" },
    cli = "inventory show -i i.ini -t @names --limit @names --shard 1/1", expect = "n#" },
  { "inventory: names that it lacks, beside groups", 1000,
    files = { ["i.ini"] = "«[group#]\nn#\n»", names = "«other#\n»" },
    cli = "inventory show -i i.ini -t @names", expect = "other#" },
  { "inventory: changed by a plan", 2000,
    lua = [[for i = 1, # do
        local target = herd.get_target("null://n" .. i)
        herd.add_to_group(target, "fleet")
        target:set_var("n", i)
      end
      local all = herd.get_targets("fleet")
      for _, target in ipairs(all) do herd.remove_from_group(target, "fleet") end
      return herd.get_targets("fleet")[1] or all[10 + #].name]],
    expect = "null://n#" },
  { "inventory: vars and facts set on one host", 1000,
    lua = [[local target = herd.get_target("h1")
      for i = 1, # do
        target:set_var("v" .. i, i)
        target:add_facts({ ["f" .. i] = { n = i } })
      end
      return target.vars.v# .. " and " .. target.facts.f#.n]],
    expect = "# and #" },
}
