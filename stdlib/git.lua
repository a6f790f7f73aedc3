local herd = require("moonherd")
local paths = require("moonherd.stdlib.support.paths")

local sh = herd.sh

local LIBRARY = [[
export_git() { export GIT_TERMINAL_PROMPT=0 GIT_OPTIONAL_LOCKS=0; unset GIT_DIR GIT_WORK_TREE; }
describe_checkout() {
  [ -d "$1" ] || return 0
  cd "$1" || exit
  if [ ! -e .git ]; then [ -z "$(ls -A)" ] || echo foreign; return; fi
  edits=$(git status --porcelain --untracked-files=no) || exit
  echo "commit $(git rev-parse -q --verify HEAD)"
  printf 'origin %s\n' "$(git config remote.origin.url)"
  ours=$(git config moonherd.commit)
  # Commits on a detached HEAD have no other name, so moving it would lose them.
  strays=$(git rev-list -1 HEAD --not --branches --tags --remotes $ours -- 2>/dev/null)
  [ -z "$edits$strays" ] || echo edited
  [ -z "$2" ] || [ -z "$(git status --porcelain --ignored; git for-each-ref refs/heads refs/stash)" ] ||
    echo used
  [ -z "$2" ] || [ "$(git rev-parse -q --verify HEAD)" = "$ours" ] || echo used
}
]]

local CHECK_OUT = [[
export_git
path=%s found=true
[ -d "$path" ] || { mkdir -p "$path"; found=false; }
cd "$path"
[ -e .git ] || { git init -q; git config moonherd.foundDirectory $found; }
git config remote.origin.url %s
git config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'
]]

local REMOVE = [[
export_git
path=%s
case $(git -C "$path" config moonherd.foundDirectory) in
  true) find "$path/." ! -name . -prune -exec rm -rf {} + ;;
  *) rm -rf "$path" ;;
esac]]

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
  library = LIBRARY,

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
    have.edited, have.used = report:find("\nedited\n"), report:find("\nused\n")
    if want.absent then
      return have
    elseif report:find("\nforeign\n") then
      error("the directory holds other data, and is no checkout", 0)
    elseif is_commit(want.ref) then
      have.wanted, have.fetch = want.ref, want.ref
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
    return sh(CHECK_OUT, want.path, want.repo)
      .. sh("git fetch -q %s origin %s || git fetch -q --tags origin\n", depth, have.fetch)
      .. sh("git checkout -q --detach %s %s\n", want.force and "-f" or {}, have.wanted)
      .. sh("git config moonherd.commit %s", have.wanted)
  end,

  remove = function(want, have)
    if have.used then
      return nil, { kept = "it holds other data: edits, commits, branches or untracked files" }
    end
    return sh(REMOVE, want.path)
  end,
})
