-- A rolling kernel upgrade: one canary, then a quarter of the hosts at a time. A host that is not
-- healthy on the new kernel goes back to its old one, and that stops the rollout.
--
--   moonherd plan run plans/kernel_upgrade.lua -t web --run-as root release=6.1.0-28-amd64
--
-- It is for Debian and Ubuntu with GRUB_DEFAULT=saved. The new kernel is booted once and made the
-- default only when it has proved itself, so a host that hangs needs just a power cycle.
local herd = require("moonherd")

---Calls a GRUB tool with the menu entry of one kernel release.
---@async
---@param target moonherd.Target
---@param tool "grub-reboot"|"grub-set-default"
---@param release string
local function choose_kernel(target, tool, release)
  local script = [[
    device=$(grub-probe --target=fs_uuid /) &&
    "$0" "gnulinux-advanced-$device>gnulinux-$1-advanced-$device"]]
  target:run_command({ "sh", "-c", script, tool, release })
end

---@async
---@param target moonherd.Target
---@return string
local function running_kernel(target)
  return target:run_command("uname -r", { read_only = true }).text
end

return herd.plan({
  description = "Upgrade the kernel, a few hosts at a time, and roll back where it fails",
  parameters = {
    targets = { type = "TargetSpec" },
    release = { type = "Pattern[/\\A[\\w.+-]+\\z/]", description = "As uname -r shows it" },
    drain = { type = "String[1]", default = "lb-drain" },
    undrain = { type = "String[1]", default = "lb-undrain" },
    health = { type = "String[1]", default = "systemctl is-system-running --wait" },
    soak = { type = "Integer[0]", default = 300, description = "Seconds between batches" },
  },
  ---@async
  run = function(params)
    local check_health = {
      name = "check health",
      params.health,
      retry = { attempts = 5, delay = 5 },
      changed_when = false,
    }

    local upgrade = {
      {
        name = "boot the new kernel once",
        function(target)
          choose_kernel(target, "grub-reboot", params.release)
          target:reboot()
          if not herd.is_noop() and running_kernel(target) ~= params.release then
            herd.fail_plan("It came back on " .. running_kernel(target))
          end
          return { changed = true }
        end,
      },
      check_health,
      {
        name = "keep the new kernel",
        function(target)
          choose_kernel(target, "grub-set-default", params.release)
        end,
      },
    }

    local roll_back = {
      {
        name = "boot the old kernel",
        function(target)
          target:reboot()
          return { changed = true }
        end,
      },
      check_health,
    }

    return herd.play({
      name = "kernel " .. params.release,
      targets = params.targets,
      serial = { 1, "25%" },
      between_batches = params.soak,
      max_failures = 0,
      count_rescued = true,
      gather_facts = "never",
      tasks = {
        { name = "find the running kernel", register = "old", running_kernel },
        {
          when = function(_, ctx)
            return ctx.old.result ~= params.release
          end,
          block = {
            {
              name = "keep the old kernel as the default",
              function(target, ctx)
                choose_kernel(target, "grub-set-default", ctx.old.result)
              end,
            },
            {
              name = "install",
              { "apt-get", "install", "-y", "linux-image-" .. params.release },
              env_vars = { DEBIAN_FRONTEND = "noninteractive" },
            },
            {
              block = { { name = "drain", params.drain }, { block = upgrade, rescue = roll_back } },
              -- Also when the rollout stops, but never for a host that is unwell.
              always = { { name = "undrain", params.health .. " && " .. params.undrain } },
            },
          },
        },
      },
    })
  end,
})
