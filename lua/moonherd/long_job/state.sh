# shellcheck shell=sh
# Prints "running", "finished CODE" or "lost", and then "sensitive" if the output is a secret.

if _alive; then
  echo running
elif read -r _code <status; then
  echo "finished $_code"
else
  echo lost
fi
[ ! -e sensitive ] || echo sensitive
