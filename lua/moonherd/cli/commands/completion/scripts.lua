---The completion scripts. Each sends the line so far on stdin, where a password in it stays
---private, and gets a line that may ask for file names, then a candidate on each line.
local M = {}

M.bash = [=[
_moonherd() {
  local kind candidate
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\t' read -r candidate _; do COMPREPLY+=("$candidate"); done
  } < <(printf '%s\0%s' "${COMP_LINE:0:COMP_POINT}" "$2" |
    "$1" completion bash --candidates 2>/dev/null)
  case $kind in
    files) compopt -o default ;;
    directories) compopt -o dirnames ;;
  esac
  if [[ ${COMPREPLY[0]-} == *= ]]; then compopt -o nospace; fi
}
complete -F _moonherd moonherd
]=]

M.zsh = [=[
#compdef moonherd
_moonherd() {
  local -a lines candidates
  local outcome=1
  lines=("${(@f)$(printf '%s' "${words[1,CURRENT-1]} $QIPREFIX$PREFIX" |
    "${(Q)words[1]}" completion zsh --candidates 2>/dev/null)}")
  candidates=("${(@)${(@)lines[2,-1]//:/\\:}/$'\t'/:}")
  _describe moonherd "(${(j: :)${(@q)candidates:#*=:*}})" && outcome=0
  _describe parameter "(${(j: :)${(@q)${(@M)candidates:#*=:*}}})" -S '' && outcome=0
  case $lines[1] in
    files) compset -P '(--*=|@)'; _files && outcome=0 ;;
    directories) compset -P '--*='; _files -/ && outcome=0 ;;
  esac
  return outcome
}
if [[ $funcstack[1] == _moonherd ]]; then _moonherd; else compdef _moonherd moonherd; fi
]=]

M.fish = [=[
function __moonherd_complete
    set -l program (commandline -opc)[1]
    set -l lines (printf '%s' (commandline -pc | string collect) |
        $program completion fish --candidates 2>/dev/null)
    string join -- \n $lines[2..]
    switch "$lines[1]"
        case files
            __fish_complete_path (commandline -ct)
        case directories
            __fish_complete_directories (commandline -ct)
    end
end
complete -c moonherd -f -a '(__moonherd_complete)'
]=]

return M
