local action = require("moonherd.cli.run.action")
local flags = require("moonherd.cli.parse.flags")
local rerun = require("moonherd.cli.run.rerun")

local NOT_FOR_FILES = { "--detailed-exitcodes", "--stream" }

---@async
---@param call moonherd.Call
local function upload(call)
  local given = call.flags
  return action.perform(call, function(targets, opts)
    opts.mode = given.mode
    opts.owner = given.owner
    opts.group = given.group
    return call.herd.upload_file(call.arguments.source, call.arguments.destination, targets, opts)
  end)
end

---@async
---@param call moonherd.Call
local function download(call)
  return action.perform(call, function(targets, opts)
    return call.herd.download_file(call.arguments.source, call.arguments.destination, targets, opts)
  end)
end

return {
  summary = "Copy files to and from targets",
  actions = {
    {
      name = "upload",
      summary = "Copy a file or a directory to targets",
      description = "The source is a path, or MODULE/FILE. A failed upload leaves the old file.",
      arguments = { { name = "source", complete = "files" }, { name = "destination" } },
      flags = {
        { name = "mode", value = "OCTAL", help = "The mode to give it, such as 0644" },
        { name = "owner", value = "USER", help = "The owner to give it" },
        { name = "group", value = "GROUP", help = "The group to give it" },
      },
      uses = flags.OF_ACTIONS,
      except = NOT_FOR_FILES,
      examples = {
        {
          "Install a file as root",
          "moonherd file upload motd /etc/motd -t all --run-as root --mode 0644",
        },
      },
      run = rerun.marking(upload),
    },
    {
      name = "download",
      summary = "Copy a file or a directory from targets",
      description = "Each target's copy lands in DESTINATION/TARGET/.",
      arguments = { { name = "source" }, { name = "destination", complete = "directories" } },
      uses = flags.OF_ACTIONS,
      except = NOT_FOR_FILES,
      examples = { { "Collect a log", "moonherd file download /var/log/app.log logs -t web" } },
      run = rerun.marking(download),
    },
  },
}
