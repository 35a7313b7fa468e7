#!/usr/bin/env bash
# Runs the pip line of docs/install.md in the virtual environment $1, which cannot take --user.
set -euo pipefail
line=$(sed -n '/^PIP_BREAK_SYSTEM_PACKAGES/,/[^\\]$/p' docs/install.md)
[ -n "$line" ] || { echo "docs/install.md has no pip line" >&2; exit 1; }
PATH="$PWD/$1/bin:$PATH" PIP_DISABLE_PIP_VERSION_CHECK=1 bash -ec "${line/--user/--quiet}"
