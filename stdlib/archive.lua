local herd = require("moonherd")
local paths = require("moonherd.stdlib.support.paths")
local rules = require("moonherd.stdlib.support.rules")

local sh = herd.sh

-- The record in the directory lists what was unpacked, with one digest of it all. So drift is
-- seen, and neither a new version nor a removal takes what others have put there, nor a
-- directory that was found rather than made.
local LIBRARY = paths.LIBRARY
  .. [[
record=.moonherd-archive
digest_listed() {
  xargs -0 sh -c '
    for name do
      shift
      if [ -h "$name" ]; then readlink "$name"; else set -- "$@" "$name"; fi
    done
    sha256sum /dev/null "$@"' sh <"$1/files" 2>/dev/null | sha256sum
}
describe_unpacked() {
  [ -d "$1/$record" ] || return 0
  cd "$1" && [ -O "$record" ] && [ ! -h "$record" ] || refuse "another user unpacked it"
  printf 'unpacked %s\n' "$(cat "$record/origin")"
  [ "$(digest_listed "$record")" = "$(cat "$record/digest")" ] || echo drifted
  [ ! -e "$record/found" ] || echo found
}
unpack() {
  mkdir tree
  magic=$(od -An -tx1 -N2 "$1")
  case $(printf %s $magic) in
    504b) unzip -q "$1" -d tree ;;
    1f8b) tar -xzof "$1" -C tree ;;
    425a) tar -xjof "$1" -C tree ;;
    fd37) tar -xJof "$1" -C tree ;;
    *) tar -xof "$1" -C tree ;;
  esac
}
strip_top() {
  mv tree outer
  set -- $(ls -A outer | wc -l) "outer/$(ls -A outer)"
  [ "$1" = 1 ] && [ -d "$2" ] && [ ! -h "$2" ] || refuse "'strip' needs one directory at the top"
  mv "$2" tree; rmdir outer
}
drop_listed() {
  [ -O "$record" ] && [ ! -h "$record" ] || return 0
  export new="$1"
  xargs -0 sh -c 'for name do [ -e "$new/$name" ] || [ -h "$new/$name" ] || rm -f "$name"; done' \
    sh <"$record/files"
  xargs -0 sh -c 'for name do [ -d "$new/$name" ] || rmdir "$name" 2>/dev/null; done; :' \
    sh <"$record/directories"
}
install_tree() {
  mkdir -m 700 "$record"
  printf '%s\n' "$1" >"$record/origin"
  [ -z "$2" ] || : >"$record/found"
  cd tree
  rm -rf "$record"
  find . ! -type d -print0 >"../$record/files"
  find . -depth -type d ! -name . -print0 >"../$record/directories"
  digest_listed "../$record" >"../$record/digest"
  cd -P ../..
  drop_listed "$staged/tree"
  for name in "$stage"/tree/* "$stage"/tree/.[!.]* "$stage"/tree/..?*; do
    if [ -e "$name" ] || [ -h "$name" ]; then cp -alf "$name" .; fi
  done
  rm -rf "$record"
  mv "$stage/$record" .
}
]]

return herd.resource({
  name = "archive",
  key = "path",
  properties = {
    path = paths.PATH,
    source = "Optional[String[1]]",
    remote_source = { type = "Optional[String[1]]", path = true },
    strip = { type = "Integer[0, 16]", default = 0 },
    owner = paths.ACCOUNT,
    group = paths.ACCOUNT,
  },
  digest = "sha256",
  library = LIBRARY,

  check = function(want)
    if not want.absent and rules.given(want, "source", "remote_source") ~= 1 then
      return "give one of source and remote_source"
    end
    return paths.check(want)
  end,

  prepare = function(want)
    want.sha256 = want.source and not want.absent and select(2, herd.read_source(want.source))
      or nil
  end,

  file = paths.file,

  probe = function(want)
    local remote = not want.absent and want.remote_source
    return (remote and sh("herd_sha256 <%s || exit\n", remote) or "")
      .. sh("describe_unpacked %s", want.path)
  end,

  read = function(want, found)
    local directory = paths.read(found, "directory")
    local origin = found.stdout:match("unpacked ([^\n]*)")
    local digest = want.sha256 or found.stdout:match("^%x+")
    return {
      exists = origin ~= nil,
      has_directory = directory.exists,
      found_directory = directory.exists and not origin or found.stdout:find("\nfound\n"),
      origin = origin,
      drifted = found.stdout:find("\ndrifted\n"),
      wanted = ("sha256 %s, strip %d, owner %s:%s"):format(
        digest,
        want.strip,
        want.owner or "",
        want.group or ""
      ),
    }
  end,

  diff = function(_, have)
    return {
      exists = not have.exists and { from = false, to = true } or nil,
      archive = have.origin ~= have.wanted and { from = have.origin, to = have.wanted } or nil,
      intact = have.drifted and { from = false, to = true } or nil,
    }
  end,

  change = function(want, have)
    local bytes = want.source and herd.read_source(want.source)
    local who = (want.owner or "") .. (want.group and ":" .. want.group or "")
    local script = {
      sh("umask 022; mkdir -p %s; stage_in %s\n", want.path, want.path),
      bytes and sh("receive ./archive %s\n", #bytes) or "",
      sh("unpack %s\n", want.remote_source or "./archive"),
      ("strip_top\n"):rep(want.strip),
      who ~= "" and sh("chown -hR -- %s tree\n", who) or "",
      sh("install_tree %s %s\n", have.wanted, have.found_directory and "found" or ""),
      have.has_directory and "" or paths.attributes({ "." }, want.owner, want.group),
    }
    return table.concat(script), bytes
  end,
  remove = function(want, have)
    if have.drifted then
      return nil, { kept = "its files have been changed since they were unpacked" }
    end
    local tidy = "rmdir %s 2>/dev/null || echo 'Kept the directory, which holds other data'"
    return sh('cd %s; drop_listed /dev/null; rm -rf "$record"; cd /\n', want.path)
      .. (have.found_directory and "" or sh(tidy, want.path))
  end,
})
