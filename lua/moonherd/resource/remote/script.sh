# shellcheck shell=sh disable=SC2154
# Begins each script of script.lua, which has set $herd_mark. Each piece is evaluated in a subshell,
# so that not even a syntax error reaches the next.

# herd_report EXIT_CODE STDERR: ends a piece's output.
herd_report() { printf '%s %s\n%s%s\n' "$herd_mark" "$1" "$2" "$herd_mark"; }

# herd_probe TEXT: runs a piece that only looks. Its stderr is kept apart.
herd_probe() {
  { herd_said=$({ eval "set --; $1"; } 2>&1 >&3 3>&- </dev/null); } 3>&1
  herd_report $? "$herd_said"
}

# herd_change TEXT: runs a piece that changes something. Once one has failed, only probes are run.
herd_failed=
herd_change() {
  if [ -n "$herd_failed" ]; then
    herd_report skipped ''
    return
  fi
  (set -e; eval "set --; $1") 2>&1
  set -- $?
  [ "$1" = 0 ] || herd_failed=yes
  herd_report "$1" ''
}

# herd_sha256 [FILE...]: prints a line for each file, or for stdin, that starts with its SHA-256.
herd_sha256() {
  if command -v sha256sum >/dev/null; then
    sha256sum "$@"
  elif command -v sha256 >/dev/null; then
    sha256 -r "$@"
  elif command -v shasum >/dev/null; then
    shasum -a 256 "$@"
  else
    echo "it has none of sha256sum, sha256 and shasum" >&2
    return 127
  fi
}

PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin
