local herd = require("moonherd")
local library = require("moonherd.stdlib.support.library")
local paths = require("moonherd.stdlib.support.paths")

local sh = herd.sh

---@param ref string
---@return boolean
local function is_commit(ref)
  return (#ref == 40 or #ref == 64) and not ref:find("[^%da-f]")
end

---@param ref string
---@param listing string From `git ls-remote`.
---@return string commit
---@return string name What to fetch for it.
local function resolve(ref, listing)
  local commits = {}
  for commit, name in listing:gmatch("(%x+)\t([^\n]+)") do
    commits[name] = commit
  end
  for _, name in ipairs({ ref, "refs/tags/" .. ref, "refs/heads/" .. ref }) do
    if commits[name] then
      return commits[name .. "^{}"] or commits[name], name
    end
  end
  error(("the repository has no branch or tag '%s'; a commit needs its whole name"):format(ref), 0)
end

return herd.resource({
  name = "git",
  key = "path",
  properties = {
    path = paths.PATH,
    repo = "Optional[String[1]]",
    ref = { type = "String[1]", default = "HEAD" },
    depth = "Optional[Integer[1]]",
    force = "Optional[Boolean]",
  },
  library = library("git"),

  check = function(want)
    if not (want.repo or want.absent) then
      return "'repo' is missing"
    elseif (want.repo or ""):find("^%-") or (want.repo or ""):find("%c") then
      return "'repo' must be a URL or a path"
    elseif (want.repo or ""):find("^%a+://[^/@]*:[^/@]*@") then
      return "a password in 'repo' would show in the target's processes: use a key or a credential helper"
    elseif want.ref:find("^[-+]") or want.ref:find("[%c%s:*?[\\^~]") then
      return "'ref' must be a branch, a tag or a commit"
    end
  end,

  identity = function(want)
    return "git:" .. want.path
  end,

  file = paths.file,

  probe = function(want)
    local script =
      sh("export_git; (describe_checkout %s %s)", want.path, want.absent and "all" or "")
    if want.absent or is_commit(want.ref) then
      return script
    end
    return script .. sh(" && git ls-remote %s %s %s", want.repo, want.ref, want.ref .. "^{}")
  end,

  read = function(want, found)
    paths.read(found, "directory")
    local report = "\n" .. found.stdout
    local have =
      { commit = report:match("\ncommit (%x+)"), repo = report:match("\norigin ([^\n]*)") }
    have.exists = have.repo ~= nil
    have.edited = report:find("\nedited\n")
    have.used = report:find("\nused\n")
    if want.absent then
      return have
    elseif report:find("\nforeign\n") then
      error("the directory holds other data, and is not a git checkout", 0)
    elseif is_commit(want.ref) then
      have.wanted = want.ref
      have.fetch = want.ref
    else
      have.wanted, have.fetch = resolve(want.ref, found.stdout)
    end
    if have.edited and not want.force and have.commit ~= have.wanted then
      error("the checkout has edits, or commits on no branch; set force = true to discard them", 0)
    end
    return have
  end,

  diff = function(want, have)
    return {
      exists = not have.exists and { from = false, to = true } or nil,
      repo = have.repo ~= want.repo
          and { from = have.repo and have.repo:gsub("//[^/]*:[^/]*@", "//"), to = want.repo }
        or nil,
      commit = have.commit ~= have.wanted and { from = have.commit, to = have.wanted } or nil,
      edited = have.edited and want.force and { from = true, to = false } or nil,
    }
  end,

  change = function(want, have)
    local depth = want.depth and { "--depth", want.depth } or {}
    -- Not every server gives out a commit by its name.
    return sh("enter_checkout %s %s\n", want.path, want.repo)
      .. sh("git fetch -q %s origin %s || git fetch -q --tags origin\n", depth, have.fetch)
      .. sh("git checkout -q --detach %s %s\n", want.force and "-f" or {}, have.wanted)
      .. sh("git config moonherd.commit %s", have.wanted)
  end,

  remove = function(want, have)
    if have.used then
      return nil, { kept = "it holds other data: edits, commits, branches or untracked files" }
    end
    return sh("remove_checkout %s", want.path)
  end,
})
