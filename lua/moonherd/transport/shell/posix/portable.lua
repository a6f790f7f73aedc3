---Shell functions, each on one line, for what not every target's tools can do.
return {
  ---`first_bytes COUNT` copies that much of its input. OpenBSD's `head` has no `-c`. `dd` counts
  ---reads, so it is exact only if each is of one byte, which is slow.
  first_bytes = 'first_bytes() { if [ "${_head:=$(echo ok | head -c 1 2>/dev/null)}" = o ]; '
    .. 'then head -c "$1"; else dd ibs=1 obs=65536 count="$1" 2>/dev/null '
    .. '|| { echo "neither head -c nor dd could copy the data" >&2; return 1; }; fi; };',
}
