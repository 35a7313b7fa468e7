#!/usr/bin/env bash
# Prints the path of Python version $1, installing one into the folder $2 if there is none.
set -euo pipefail
where='import sys; print(sys.executable)'
PYENV_VERSION=$1 "python$1" -c "$where" 2>/dev/null && exit
if command -v micromamba >/dev/null; then
  micromamba create -q -y -p "$PWD/$2" -c conda-forge "python=$1" >&2
  echo "$PWD/$2/bin/python"
else
  .venv/bin/uv python install --no-bin "$1" >&2
  .venv/bin/uv python find "$1"
fi
