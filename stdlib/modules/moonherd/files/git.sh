# shellcheck shell=sh disable=SC2154 # paths.sh sets $claim.
# std.git. It needs paths.sh and tentative.sh.
#
# A checkout's configuration and hooks can run any program, so root runs git there only as the
# checkout's owner. The remote is always asked by the user who applies, who has the credentials.

export_git() {
  export GIT_TERMINAL_PROMPT=0 GIT_OPTIONAL_LOCKS=0
  unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
}

# NAME: prints its "UID:GID".
ids_of() { stat -c %u:%g "$1" 2>/dev/null || stat -f %u:%g "$1"; }

# Sets $other_owner to the IDs that root takes on in the present directory, or to nothing.
find_other_owner() {
  other_owner=
  herd_is_root || return 0
  if [ -e .git ]; then other_owner=$(ids_of .git); else other_owner=$(ids_of .); fi || exit
  case $other_owner in
    0:*) other_owner= ;;
    *)
      owner_name=$(user_name "${other_owner%:*}")
      switch=su
      if setpriv --help 2>&1 | grep -q -e --reuid; then switch=setpriv; fi
      ;;
  esac
}

# UID
user_name() { id -nu "$1" 2>/dev/null || awk -F : -v uid="$1" '$3 == uid { print $1; exit }' /etc/passwd; }

# COMMAND...: runs it as the checkout's owner, who gets nothing of root's environment.
as_owner() {
  if [ -z "$other_owner" ]; then
    "$@"
    return
  fi
  set -- env -i "PATH=$PATH" GIT_OPTIONAL_LOCKS=0 ${GIT_DIR:+"GIT_DIR=$GIT_DIR"} "$@"
  if [ "$switch" = setpriv ]; then
    groups=--clear-groups
    [ -z "$owner_name" ] || groups=--init-groups
    setpriv --reuid "${other_owner%:*}" --regid "${other_owner#*:}" "$groups" "$@"
  elif [ "$(uname)" = Linux ]; then
    # shellcheck disable=SC2016
    su -s /bin/sh -c 'exec "$@"' -- "$owner_name" sh "$@"
  else
    # shellcheck disable=SC2016
    SHELL=/bin/sh su -m "$owner_name" -c 'exec "$@"' sh "$@"
  fi
}

# ARGUMENT...
owner_git() { as_owner git "$@"; }

# GIT_DIRECTORY: whether a merge, a rebase or the like has been begun and not ended.
is_in_operation() {
  for marker in $operation_markers; do
    [ ! -e "$1/$marker" ] || return 0
  done
  return 1
}
operation_markers='MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD BISECT_LOG BISECT_START
  rebase-merge rebase-apply sequencer'

# OWNER: prints "owner NAME" if the directory or anything in .git is not theirs.
describe_owner() {
  stray=$({ find . -prune ! -user "$1" -print && find .git ! -user "$1" -print; } 2>/dev/null) || stray=.
  [ -z "$stray" ] || printf 'owner %s\n' "$(stat -c %U . 2>/dev/null || stat -f %Su .)"
}

# PATH OWNER TAG [all]: with "all", it also prints "used" if a removal would lose anything.
describe_checkout() {
  if [ ! -d "$1" ] || [ -h "$1" ]; then return; fi
  herd_enter "$1"
  if [ ! -e .git ]; then
    names=$(ls -A) || exit
    case $names in '' | lost+found) ;; *) echo foreign ;; esac
    return
  fi
  find_other_owner
  # Unless it is told where .git is, git refuses one whose owner is not the directory's.
  [ -z "$2$other_owner" ] || export GIT_DIR=.git
  [ -z "$2" ] || describe_owner "$2"
  above=$(owner_git rev-parse --show-cdup) || exit
  [ -z "$above" ] || refuse "its .git is not a repository"
  git_directory=$(owner_git rev-parse --git-dir) || exit
  edits=$(owner_git status --porcelain --untracked-files=no --ignore-submodules=all) || exit
  head=$(owner_git rev-parse -q --verify HEAD)
  ours=$(owner_git config moonherd.commit)
  echo "commit $head"
  printf 'origin %s\n' "$(owner_git config remote.origin.url)"
  if [ -n "$3" ] && owner_git config moonherd.fetchesTags >/dev/null; then
    echo "tag $(owner_git rev-parse -q --verify "refs/tags/$3^{commit}")"
  fi
  # Commits on a detached HEAD have no other name, so moving it would lose them.
  if [ -n "$head" ] && [ "$head" != "$ours" ]; then
    edits=$edits$(owner_git rev-list -1 --ignore-missing HEAD --not --branches --tags --remotes \
      ${ours:+"$ours"} --) || exit
  fi
  if [ -n "$edits" ] || is_in_operation "$git_directory"; then echo edited; fi
  [ -z "${4-}" ] || describe_use
}

describe_use() {
  work=$(
    owner_git status --porcelain --untracked-files=normal --ignored --ignore-submodules=none &&
      owner_git for-each-ref refs/heads refs/stash refs/notes &&
      owner_git ls-files -v | sed '/^H /d'
  ) || exit
  if [ -n "$work" ] || [ "$head" != "$ours" ] || is_in_operation "$git_directory" ||
    [ -d "$git_directory/worktrees" ] || [ -d "$git_directory/modules" ]; then
    echo used
  fi
}

# Takes away a checkout that was begun and not finished.
end_checkout() {
  set +e
  [ -z "$is_unfinished" ] || empty_checkout
  cd /
  rm -rf ${claim:+"$claim"} ${staged:+"$staged"}
  drop_tentative_directories
}

empty_checkout() { find . ! -name . -prune ! -name lost+found -exec rm -rf {} +; }

# PATH OWNER COMMIT: makes it if need be.
enter_checkout() {
  export_git
  is_unfinished=
  is_found=true
  [ -d "$1" ] || is_found=false
  make_tentative_directories "$1"
  lock .
  trap end_checkout EXIT
  if [ ! -e .git ]; then
    case $(ls -A) in '' | lost+found) ;; *) changed_meanwhile "$1" ;; esac
    is_unfinished=yes
  fi
  [ -z "$2" ] || [ -z "$(describe_owner "$2")" ] || give_checkout "$2"
  find_other_owner
  object_format=
  [ "${#3}" != 64 ] || object_format=--object-format=sha256
  if [ -n "$is_unfinished" ]; then
    owner_git init -q ${object_format:+"$object_format"}
    owner_git config moonherd.foundDirectory "$is_found"
  fi
  [ -z "$other_owner" ] || export GIT_DIR=.git
  wait_for_index
}

# OWNER: with their login group, if they have one.
give_checkout() {
  login_group=$(id -g "$1" 2>/dev/null) || login_group=
  chown -hR -- "$1${login_group:+:$login_group}" .
}

# A lock that stays may be a dead git's or a slow one's, and git then says what to do.
wait_for_index() {
  index_lock=$(owner_git rev-parse --git-dir)/index.lock
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    [ -e "$index_lock" ] || return 0
    sleep 1
  done
}

# GIT URL DEPTH COMMIT REFSPEC: fetches with that command for git.
fetch_commit() {
  if [ -n "$3" ]; then extent=--depth=$3; else extent=--tags; fi
  "$1" fetch -q --force --no-recurse-submodules --update-shallow "$extent" "$2" "$5" &&
    "$1" cat-file -e "$4" && return
  # Not every server gives out a commit by its name.
  "$1" fetch -q --force --no-recurse-submodules --tags --prune "$2" \
    '+refs/heads/*:refs/remotes/origin/*'
  "$1" cat-file -e "$4" || refuse "the repository has no commit $4"
}

# ARGUMENT...
relay_git() { GIT_DIR=$staged/relay git -c gc.auto=0 -c maintenance.auto=false "$@"; }

# URL DEPTH COMMIT REFSPEC: root fetches into a repository of its own, and the owner from that.
fetch_for_owner() {
  staged=$(mktemp -d /var/tmp/.moonherd.XXXXXXXX 2>/dev/null || mktemp -d)
  relay_git init -q --bare ${object_format:+"$object_format"}
  known=$(owner_git rev-parse -q --verify HEAD) || known=
  # With the checkout's objects at hand, only new ones are sent.
  if [ -n "$known" ] && [ -z "$2" ] && [ -d .git ] && [ ! -e .git/shallow ]; then
    ln -s "$PWD/.git/objects" "$staged/known"
    echo "$staged/known" >"$staged/relay/objects/info/alternates"
    relay_git config core.alternateRefsCommand true
    relay_git update-ref refs/known "$known"
  fi
  fetch_commit relay_git "$@"
  relay_git update-ref refs/wanted "$3"
  chmod 700 "$staged/relay"
  chown -hR "$other_owner" "$staged/relay"
  chmod 711 "$staged"
  owner_git fetch -q --no-recurse-submodules --update-shallow "$staged/relay" refs/wanted \
    '+refs/tags/*:refs/tags/*'
  # The name of a branch that is gone may stand in the way of a new one, as a/b does of a.
  set -- --no-recurse-submodules --update-shallow "$staged/relay" \
    '+refs/remotes/origin/*:refs/remotes/origin/*'
  owner_git fetch -q "$@" 2>/dev/null || owner_git fetch -q --prune "$@"
}

# URL DEPTH COMMIT REFSPEC IS_FORCED
update_checkout() {
  if [ -n "$other_owner" ]; then fetch_for_owner "$@"; else fetch_commit git "$@"; fi
  if [ -n "$5" ]; then
    git_directory=$(owner_git rev-parse --git-dir)
    for marker in $operation_markers; do
      [ ! -e "$git_directory/$marker" ] || as_owner rm -rf "$git_directory/$marker"
    done
    owner_git checkout -q --detach --force "$3"
  else
    owner_git checkout -q --detach --no-overwrite-ignore "$3"
  fi
  owner_git config moonherd.commit "$3"
  owner_git config moonherd.fetchesTags true
}

# URL
finish_checkout() {
  owner_git config remote.origin.url "$1"
  owner_git config remote.origin.fetch >/dev/null ||
    owner_git config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'
  is_unfinished=
  keep_tentative_directories
}

# PATH: a directory that was there before the checkout is only emptied.
remove_checkout() {
  export_git
  herd_enter "$1"
  find_other_owner
  export GIT_DIR=.git
  is_found=$(owner_git config moonherd.foundDirectory) || is_found=
  empty_checkout
  cd ..
  [ "$is_found" = true ] || rmdir "./${1##*/}"
}
