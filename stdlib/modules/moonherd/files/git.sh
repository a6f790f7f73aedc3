# shellcheck shell=sh
# For std.git.

export_git() {
  export GIT_TERMINAL_PROMPT=0 GIT_OPTIONAL_LOCKS=0
  unset GIT_DIR GIT_WORK_TREE
}

# PATH [all]: with "all", it also prints "used" if a removal would lose anything.
describe_checkout() {
  [ -d "$1" ] || return 0
  cd "$1" || exit
  if [ ! -e .git ]; then [ -z "$(ls -A)" ] || echo foreign; return; fi
  edits=$(git status --porcelain --untracked-files=no) || exit
  echo "commit $(git rev-parse -q --verify HEAD)"
  printf 'origin %s\n' "$(git config remote.origin.url)"
  ours=$(git config moonherd.commit)
  # Commits on a detached HEAD have no other name, so moving it would lose them.
  strays=$(git rev-list -1 HEAD --not --branches --tags --remotes ${ours:+"$ours"} -- 2>/dev/null)
  [ -z "$edits$strays" ] || echo edited
  [ -z "$2" ] || [ -z "$(git status --porcelain --ignored; git for-each-ref refs/heads refs/stash)" ] ||
    echo used
  [ -z "$2" ] || [ "$(git rev-parse -q --verify HEAD)" = "$ours" ] || echo used
}

# PATH URL: makes it if need be.
enter_checkout() {
  export_git
  found=true
  [ -d "$1" ] || { mkdir -p "$1"; found=false; }
  cd "$1" || exit
  [ -e .git ] || { git init -q; git config moonherd.foundDirectory "$found"; }
  git config remote.origin.url "$2"
  git config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'
}

# PATH: a directory that was there before the checkout is only emptied.
remove_checkout() {
  export_git
  case $(git -C "$1" config moonherd.foundDirectory) in
    true) find "$1/." ! -name . -prune -exec rm -rf {} + ;;
    *) rm -rf "$1" ;;
  esac
}
