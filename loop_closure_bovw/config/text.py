"""Reading text and YAML files, with errors that name the file."""

import re
from pathlib import Path
from typing import Any

import yaml

from ..errors import BovwError

MAX_BYTES = 500_000_000

OPENCV_HEADER = r"(?m)^%YAML:1\.0"


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """A UTF-8 file of at most `limit` bytes."""
    try:
        if path.stat().st_size > limit:
            raise BovwError(f"{path} is larger than the limit of {limit // 10**6} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BovwError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BovwError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_yaml(path: Path) -> dict[Any, Any]:
    """A YAML file of names and values. The header line that OpenCV writes is passed over."""
    try:
        content = yaml.safe_load(re.sub(OPENCV_HEADER, "", read_text(path, 2_000_000)))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise BovwError(f"{where}: broken YAML: {getattr(error, 'problem', 'bad text')}") from None
    if not isinstance(content, dict | None):
        raise BovwError(f"{path} must hold lines of name: value")
    return content or {}
