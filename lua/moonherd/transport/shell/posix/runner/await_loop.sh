# shellcheck shell=sh
# Ends the runner's command line: waits for the rest of the runner, and runs it. The controller
# replaces TAG. Other lines are skipped, since it may have sent some for an rc file to read.

while read -r _line; do
  case $_line in
    TAG*) eval "${_line#* }"; exit
  esac
done
