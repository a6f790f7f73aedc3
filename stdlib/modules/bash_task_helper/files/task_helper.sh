# shellcheck shell=bash
# For tasks in bash. Source it first: each parameter becomes a variable, what the task prints is
# held back, and a JSON result is printed when it ends.

_task_keys=()
_task_values=()
_task_message=
_task_verbose=false

# Reads text, and prints it as the inside of a JSON string.
task-json-escape() {
  local text code char
  text=$(cat && echo .)
  text=${text%.}
  text=${text//\\/\\\\}
  text=${text//\"/\\\"}
  for ((code = 1; code < 32; code++)); do
    printf -v char '\\%03o' "$code"
    printf -v char %b "$char"
    [[ $text == *"$char"* ]] && text=${text//"$char"/$(printf '\\u%04x' "$code")}
  done
  printf %s "$text"
}

# task-output-json KEY JSON
task-output-json() {
  local i=0
  while ((i < ${#_task_keys[@]})) && [[ ${_task_keys[i]} != "$1" ]]; do i=$((i + 1)); done
  _task_keys[i]=$1
  _task_values[i]=$2
}

# task-output KEY TEXT
task-output() {
  task-output-json "$1" "\"$(printf %s "$2" | task-json-escape)\""
}

# Has what the task printed be in _output after a success too.
task-verbose-output() {
  _task_verbose=${1:-true}
}

task-exit() {
  local status=${1:-$?} i separator=
  trap - EXIT
  if ((status != 0)) || [[ $_task_verbose == true ]]; then
    printf %s "$_task_message" >>"$_task_log"
    task-output _output "$(cat "$_task_log")"
  elif [[ $_task_message ]]; then
    task-output _output "$_task_message"
  fi
  exec 1>&6 2>&7
  rm -f "$_task_log"
  printf '{'
  for i in "${!_task_keys[@]}"; do
    printf '%s"%s":%s' "$separator" "${_task_keys[i]}" "${_task_values[i]}"
    separator=,
  done
  printf '}\n'
  exit "$status"
}

# task-succeed [MESSAGE]
task-succeed() {
  task-output status success
  _task_message=${1-}
  task-exit 0
}

# task-fail [MESSAGE [EXIT_CODE]]
task-fail() {
  task-output status error
  _task_message=${1-}
  task-exit "${2:-1}"
}

success() { task-succeed "$@"; }
fail() { task-fail "$@"; }

for _task_variable in "${!PT_@}"; do
  printf -v "${_task_variable#PT_}" %s "${!_task_variable}"
done

_task_log=$(mktemp)
trap task-exit EXIT
exec 6>&1 7>&2 >>"$_task_log" 2>&1
