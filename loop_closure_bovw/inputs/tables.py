"""The one reader of tables of frames, poses, pairs and patches."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from ..config.text import read_text
from ..errors import BovwError

_NUMBER = re.compile(r"[-+]?\.?\d[\d.]*([eE][-+]?\d+)?$")
_NO_VALUE = re.compile(r"(nan|[-+]?inf(inity)?|#?n/a|#[\w/]+[!?])$", re.IGNORECASE)
_BLANKS = str.maketrans(",\"'", "   ")


@dataclass(frozen=True)
class Table:
    """Rows split at spaces, commas, semicolons or tabs. Empty rows and # comments are left out."""

    path: Path
    heading: list[str]  # the comments, titles and column names above the first row, in lower case
    lines: list[int]  # of each row, from 1
    rows: list[tuple[str, ...]]

    def __iter__(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        return zip(self.lines, self.rows, strict=True)

    def fault(self, line: int, problem: str) -> BovwError:
        return BovwError(f"{self.path}, line {line}: {problem}")

    def columns(self, *names: str) -> list[int] | None:
        """Where these columns are, if a line above the rows names them all."""
        for line in reversed(self.heading):
            found = split_fields(line.lstrip("# "))
            if set(names) <= set(found):
                return [found.index(name) for name in names]
        return None

    def stamps_ns(self, unit_ns: int = 10**9) -> list[int]:
        """The first column in nanoseconds, without the rounding of a float."""
        if (np.abs(seconds := self.numbers([0])[:, 0]) * unit_ns >= 2**63).any():
            raise self.fault(self.lines[np.abs(seconds).argmax()], "this is too large for a stamp")
        return [int(Decimal(row[0]) * unit_ns) for row in self.rows]

    def numbers(self, columns: list[int] | range, whole: bool = False) -> np.ndarray:
        """(rows, columns) float64, or int64 if the numbers must be whole."""
        try:
            values = np.array([[row[c] for row in self.rows] for c in columns], np.float64).T
            if np.isfinite(values).all() and not (whole and (values % 1).any()):
                return values.astype(np.int64) if whole else values
        except (IndexError, ValueError):
            pass
        for line, row in self:
            if len(row) <= max(columns):
                raise self.fault(line, f"expected {max(columns) + 1} values, found {len(row)}")
            for text in (row[column] for column in columns):
                if not _is_number(text, whole):
                    raise self.fault(line, f"{text!r} is not a {'whole ' * whole}number")
        raise AssertionError("a table that did not convert has a faulty row")


def read_table(path: Path) -> Table:
    """A table whose rows start with a number."""
    table = Table(path, [], [], [])
    for number, line in enumerate(read_text(path).splitlines(), 1):
        fields = split_fields(line)
        if not fields:
            continue
        comment = fields[0][0] == "#" and not _NO_VALUE.match(fields[0])
        if not table.rows and (comment or not _is_row(fields)):
            table.heading.append(line.strip().lower())
        elif not comment:
            table.lines.append(number)
            table.rows.append(tuple(fields))
    return table


def split_fields(line: str) -> list[str]:
    if ";" in line or "\t" in line:  # beside these separators, a comma between digits is decimal
        line = re.sub(r"(?<=\d),(?=\d)", ".", line).replace(";", " ")
    return line.translate(_BLANKS).split()


def _is_row(fields: list[str]) -> bool:
    """A first row with a faulty first value must not pass for a title."""
    numbers_follow = len(fields) > 3 and all(map(_NUMBER.match, fields[1:]))
    return bool(_NUMBER.match(fields[0]) or _NO_VALUE.match(fields[0]) or numbers_follow)


def _is_number(text: str, whole: bool) -> bool:
    try:
        return float(text).is_integer() if whole else math.isfinite(float(text))
    except ValueError:
        return False
