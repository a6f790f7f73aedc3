local herd = require("moonherd")

---@param type string
---@return moonherd.Property property It says what the hosts must be, so a new value needs other hosts.
local function term(type)
  return { type = ("Optional[%s]"):format(type), replace = true }
end

local SIZE = "Variant[String, Integer[1]]"

-- A stack allocates and releases these itself, as only it can remember that it has them.
return herd.resource({
  name = "hosts",
  from_pool = true,
  properties = {
    count = { type = "Integer[0, 100000]", default = 1 },
    filters = term("Variant[String, Array[String]]"),
    cpus = term("Integer[1]"),
    cpu_frequency = term("String"),
    memory = term(SIZE),
    disk = term(SIZE),
    os = term("Variant[String, Hash]"),
    resources = term("Hash"),
    shareable = term("Boolean"),
    placement = "Optional[Enum[bin_packing, weight_balanced]]",
    wait = "Optional[Numeric[0]]",
    check = "Optional[Boolean]",
  },

  change = function()
    error("only a stack can hold hosts; elsewhere, use herd.pool():allocate", 0)
  end,
})
