#!/usr/bin/env bash
# Prints the path of a Python 3.10, installing one into the folder $1 if there is none.
set -euo pipefail
where='import sys; print(sys.executable)'
PYENV_VERSION=3.10 python3.10 -c "$where" 2>/dev/null && exit
if command -v micromamba >/dev/null; then
  micromamba create -q -y -p "$PWD/$1" -c conda-forge python=3.10 >&2
  echo "$PWD/$1/bin/python"
else
  .venv/bin/uv python install --no-bin 3.10 >&2
  .venv/bin/uv python find 3.10
fi
