---The runner's half on the target: a POSIX sh loop that reads one job a line and runs it in a
---fresh child. docs/architecture.md explains it.
---
---Each part is sent as one line. So each line here must be complete, or end in a word that
---continues. Names start with "_", to keep clear of the environment, and are short: `read` is slow.
---
---Descriptors: 5 is the channel's stdin, 6 and 7 the job's output, 8 and 9 the next job's.

-- All output passes through cat, and so do the marks that would tell of its failure.
local CHECK_CAT = [[
  command -v cat >/dev/null || PATH=$PATH:/usr/bin:/bin
  cat </dev/null || { printf @%scat@ TAG; exit 1; }
]]

-- Where a pipe can be opened again by name, one lasting cat serves each stream. It reads two pipes
-- in turn, 64 times, and moves on when the last writer has closed the one that it is on.
-- Here-documents are the only way to make a pipe without a process.
local START_RELAYS = [[
  _relay() {
    [ -p /proc/$$/fd/3 ] && read _p <&3 && read _p <&4 && eval "command exec $1>/proc/$$/fd/3" || return
    (
      trap "" HUP TERM
      set 3 4 3 4 3 4 3 4
      cd /proc/self/fd && exec cat $* $* $* $* $* $* $* $*
    ) >&$2 5<&- 6>&- 7>&- 8>&- 9>&- &
  }
  _relays() {
    _err= _left=64
    eval "_relay 6 1 $_pipes" && _out=$! && eval "_relay 7 9 $_pipes" && _err=$!
  } 9>&2 2>/dev/null
  _nl=${IFS#??} _pipes="3<<E 4<<E$_nl${_nl}E$_nl${_nl}E"
  _relays
]]

-- "TAG" is the launch's.
local AWAIT_LOOP = [[
  while read -r _line; do
    case $_line in TAG*) eval "${_line#* }"; exit; esac
  done
]]

-- A job defines _job, may set _dir to a directory to remove afterwards, and then
-- calls _watched or _last.
local COMMON = [[
  _nl=${IFS#??} _sh=$1
  set --
  exec 5<&0
  trap : HUP TERM

  _put() { printf %b "$1"; }
  # ksh's printf may be a program, whose arguments anyone can read.
  [ "$KSH_VERSION" ] && _put() { print -n -- "$1"; }
  _mark() { printf @%s%s@ $_tag "$1"; }
  _tidy() { [ "$_dir" ] && rm -rf -- "$_dir"; }
  # As a fresh login would, also if an earlier job has replaced the home directory.
  _home() { [ . -ef ~ ] || cd 2>/dev/null || cd /; }

  # `read` takes a byte at a time. Nothing follows a job's line, so `head` may read ahead.
  _long_line() {
    command -v head >/dev/null || return
    _line=$(head -n 1) && [ "$_line" ] || { _mark head; exit; }
    case $_line in "$_tag "*) eval "${_line#* }"; esac
  }

  # Our lasting helpers are known by their directory.
  _helper() { [ /proc/$1/cwd -ef /proc/$1/fd ]; }

  # Lists descendants, stopping each first so that it cannot fork out of sight.
  _tree() {
    for _p; do
      [ $_p = $_me ] || _helper $_p && continue
      kill -STOP $_p && echo $_p
      _tree $(_kids $_p)
    done
  }
  _kids() { cat /proc/$1/task/*/children || pgrep -P $1; }

  # Ends the job of runner $1: its descendants, and orphans that still write to its pipe.
  _stop() {
    trap '' USR1 HUP PIPE TERM
    _me=$(exec /bin/sh -c 'echo $PPID')
    _all=$(_kids $1) _pipe=/proc/$1/fd/6
    for _p in /proc/[0-9]*/fd/1; do
      [ -p $_p ] && [ $_p -ef $_pipe ] && [ $_p != $_pipe ] && _p=${_p#/proc/} && _all="$_all ${_p%%/*}"
    done
    _all=$(_tree $_all)
    kill -TERM $_all
    kill -CONT $_all
    _n=0
    for _p in $_all; do
      while kill -0 $_p && ! grep -q ') Z ' /proc/$_p/stat && [ $((_n += 1)) -lt 40 ]; do sleep .05; done
    done
    kill -KILL $(_tree $_all)
    _tidy
  }

  _run() {
    (_job) >&6 2>&7 3>&- 4<&- 5<&- 6>&- 7>&- 8>&- 9>&-
    _s=$?
    _tidy
    _mark =$_s >&6
    _mark = >&7
  } 2>/dev/null

  # The job reads the channel's stdin itself, so no watchdog can, and it is the last. Our exit may
  # end the channel, so the relays must finish first.
  _last() {
    _isolated
    exec <&- 3>&- 6>&- 7>&- 8>&- 9>&-
    wait
    exit
  }
]]

-- Each job gets pipes of its own, and the end marks leave only once nothing holds those open. A
-- watchdog stops the job if the channel ends first. Here each of those costs a process a job.
local PIPED = [[
  _isolated() {
    { { _run; $*; } 7>&1 | cat >&9; } 6>&1 | cat
    _mark .
    _mark . >&9
  }
  _watched() {
    # The channel may end before the job has a process for the watchdog to find.
    {
      read _p && exit
      until set -- $(_kids $$); [ $2 ] || ! kill -0 $$; do sleep .05; done
      _stop $$
    } <&5 >/dev/null 6>&- 7>&- 9>&- &
    _isolated kill -USR1 $! </dev/null
    wait $!
  }
  exec 9>&2 2>/dev/null
]]

-- With the relays running, none does. One lasting watchdog is lent stdin through descriptor 3, and
-- gives it back through 4 at the newline that comes before the next job.
local RELAYED = [[
  _next() {
    [ $_left = 1 ] && { exec 6>&- 7>&-; wait $_out $_err; _relays; }
    _p=$((3 + (_left -= 1) % 2))
    exec 8>/proc/$_out/fd/$_p 9>/proc/$_err/fd/$_p
    _mark . >&8
    _mark . >&9
  }
  _isolated() {
    _run
    exec 6>&8 7>&9 8>&- 9>&-
  }
  _watched() {
    { echo >&3; _isolated; } </dev/null
    # The watchdog may have stopped our own tidying with the job.
    if read _p <&4; then _next; else _tidy; fi
  }
  eval "exec $_pipes"
  read _p <&3
  read _p <&4
  exec 8>/proc/$$/fd/4 9>/proc/$$/fd/3
  (
    trap "" HUP TERM
    cd /proc/self/fd
    while read _p <&3 && read _p <&5; do echo >&8; done
    # Our stdin tells whether there is a job. It may have no process yet: then ours is the newest.
    while [ /proc/$$/fd/0 -ef /dev/null ]; do
      _p=$(echo $(_kids $$))
      _helper ${_p##* } && sleep .05 && continue
      _stop $$
      exit
    done
  ) >/dev/null 2>&1 6>&- 7>&- 9>&- &
  exec 3>&9
  _next
]]

-- On a terminal there is one job, which must have the terminal itself.
local TERMINAL = [[
  exec 6>&1 7>&1 2>/dev/null
  _out= _err=
  _isolated() {
    _run
    _mark .
    _mark .
  }
]]

-- A line without the tag is never run: it could be data that something left unread.
local LOOP = [[
  while read -r _line; do
    _dir=
    case $_line in "$_tag "*) eval "${_line#* }"; esac
  done
  for _p in $_out $_err; do _helper $_p && kill -9 $_p; done
]]

local CONTINUES =
  { ["{"] = true, ["("] = true, ["&"] = true, ["do"] = true, ["then"] = true, ["else"] = true }

---@param script string
---@return string line
local function one_line(script)
  local parts = {}
  for line in script:gmatch("%s*([^\n]+)") do
    if not line:find("^#") then
      parts[#parts + 1] = line .. (CONTINUES[line:match(" ?(%S+)$")] and " " or ";")
    end
  end
  return table.concat(parts)
end

return {
  -- These two are on the command line, before and after the ready mark.
  start_relays = one_line(CHECK_CAT .. START_RELAYS),
  await_loop = one_line(AWAIT_LOOP),
  -- Then comes this, and one of the three after it.
  common = one_line(COMMON),
  relayed = one_line(RELAYED .. LOOP),
  piped = one_line(PIPED .. LOOP),
  terminal = one_line(TERMINAL .. LOOP),
}
