# shellcheck shell=sh disable=SC2154 # paths.sh sets $staged.
# The lock around checking and replacing a file. It is a part of paths.sh.
#
# Each run makes a claim, a file with its process ID in the name, and then looks for other claims.
# It has the lock if it finds none that lives. So a dead run's claim never has to be broken, which
# could not be done safely, nor at all by another user. Claims are in /tmp, since not everyone who
# may edit a file may write beside it.

claim=

# DIRECTORY [NAME]: waits until no other run is replacing files in it, or holds the lock of that
# name. The lock lasts until the script ends.
lock() {
  [ -z "$claim" ] || return 0
  lock_name=${2-}
  # $$ is not the ID of this subshell. The word after the ID is the directory's inode.
  # shellcheck disable=SC2016,SC2046
  set -- "$1" $(exec sh -c 'echo $PPID; cd -P "$1" && exec ls -id .' sh "$1")
  claims=/tmp/.moonherd-lock.${lock_name:=$3}
  [ -w /tmp ] || claims=$1/.moonherd-lock.$lock_name
  deadline=
  tidy_at_exit
  make_claim "$2"
  while find_rival "$1" "$2" || [ ! -e "$claim" ]; do
    if [ -z "$rival" ]; then
      make_claim "$2"
      continue
    fi
    # Of two that meet, the higher ID steps back, and stays back until the way is clear.
    [ "$rival" -gt "$2" ] || [ ! -e "$claim" ] || rm -f "$claim"
    now=$(date +%s)
    [ "$now" -lt "${deadline:=$((now + 60))}" ] ||
      refuse "gave up waiting for process $rival, which holds the lock $claims.$rival.*"
    sleep 0.05 2>/dev/null || sleep 1
  done
}

# PID: the claim names the stage, so that the next run can remove that if this one is killed.
make_claim() {
  claim=$(mktemp "$claims.$1.XXXXXXXX") || exit
  printf %s "$staged" >"$claim" 2>/dev/null || :
}

# DIRECTORY PID: sets $rival to the lowest other process that claims the lock, if there is one.
find_rival() {
  rival=
  for other in "$claims".*; do
    pid=${other#"$claims".}
    pid=${pid%%.*}
    case $pid in '' | *[!0-9]*) continue ;; esac
    if [ "$other" = "$claim" ] || [ "$pid" -gt "${rival:-$pid}" ]; then
      continue
    elif [ "$pid" = "$2" ] || is_abandoned "$other" "$pid"; then
      clear_claim "$other"
    elif may_be_editor "$other" "$1"; then
      rival=$pid
    fi
  done
  [ -n "$rival" ]
}

# CLAIM PID: whether its process has ended. After ten minutes, the ID is taken to be another's by now.
is_abandoned() {
  case $(LC_ALL=C && kill -0 "$2" 2>&1) in *'o such process'*) return 0 ;; esac
  grep -qs '^State:.Z' "/proc/$2/status" || [ -n "$(find "$1" -prune -mmin +10 2>/dev/null)" ]
}

# CLAIM DIRECTORY: anyone can make a claim, but it does not hold root up where only root may write.
may_be_editor() {
  [ -O "$1" ] ||
    [ -n "$(find "$2/." -maxdepth 1 ! -type l \( ! -user 0 -o -perm -020 -o -perm -002 \) 2>&1)" ]
}

# CLAIM: removes a dead run's claim, and its stage if that is this user's and holds nothing of value.
clear_claim() {
  left=
  if [ ! -h "$1" ] && [ -f "$1" ] && [ -O "$1" ]; then left=$(cat "$1" 2>/dev/null) || :; fi
  case ${left##*/} in
    .moonherd.????????)
      if [ -e "$left/$saved" ]; then
        printf 'An edit was killed half way. The file as it was before is %s\n' "$left/$saved"
      else
        rm -rf "$left"
      fi
      ;;
  esac
  rm -f "$1" 2>/dev/null || :
}
