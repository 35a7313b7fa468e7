"""The one reader of tables of frames, poses, pairs and patches."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from ..config.text import read_text
from ..errors import BovwError

_NUMBER = re.compile(r"[-+]?\.?\d[\d.,]*([eE][-+]?\d+)?$")
_NO_VALUE = re.compile(r"(nan|[-+]?inf(inity)?|#?n/a|#[\w/]+[!?])$", re.IGNORECASE)
_QUOTED = re.compile(r'"\s*([-+]?\d[\d.]*,[\d,.]*\d([eE][-+]?\d+)?)\s*"')
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$")
_KEPT_COMMA = "\0"
_BLANKS = str.maketrans(",\"'" + _KEPT_COMMA, "   ,")
MAX_WHOLE = 9e15  # float64 holds every whole number below it


@dataclass(frozen=True)
class Table:
    """Rows split at spaces, commas, semicolons or tabs. Empty rows and # comments are left out."""

    path: Path
    heading: list[str]  # the comments, titles and column names above the first row, in lower case
    lines: list[int]  # of each row, from 1
    rows: list[tuple[str, ...]]
    has_commas: bool = False  # or semicolons, in its first row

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

    def width(self) -> int:
        """The number of values in a row, which must be the same in all."""
        width = Counter(map(len, self.rows)).most_common(1)[0][0] if self.rows else 0
        for line, row in self:
            if len(row) != width:
                raise self.fault(line, f"expected {width} values, found {len(row)}")
        return width

    def stamps_ns(self, unit_ns: int = 10**9, column: int = 0) -> list[int]:
        """A column in nanoseconds, without the rounding of a float."""
        if (np.abs(seconds := self.numbers([column])[:, 0]) * unit_ns >= 2**63).any():
            raise self.fault(self.lines[np.abs(seconds).argmax()], "this is too large for a stamp")
        return [int(Decimal(row[column]) * unit_ns) for row in self.rows]

    def numbers(self, columns: list[int] | range, whole: bool = False) -> np.ndarray:
        """(rows, columns) float64, or int64 if the numbers must be whole."""
        with suppress(IndexError, ValueError):
            values = np.array([[row[c] for row in self.rows] for c in columns], np.float64).T
            exact = not whole or ((np.abs(values) < MAX_WHOLE).all() and not (values % 1).any())
            if np.isfinite(values).all() and exact:
                return values.astype(np.int64) if whole else values
        checked = [[self._number(line, row, c, whole) for c in columns] for line, row in self]
        return np.array(checked).astype(np.int64 if whole else np.float64)

    def _number(self, line: int, row: tuple[str, ...], column: int, whole: bool) -> float:
        if column >= len(row):
            raise self.fault(line, f"expected {column + 1} values or more, found {len(row)}")
        text = row[column]
        if "," in text and not whole:
            readings = f"{text.replace(',', '')} or {text.replace(',', '.')}"
            raise self.fault(line, f"{text!r} could be {readings}; write it without the comma")
        if not _is_number(text.replace(",", ""), whole):
            raise self.fault(line, f"{text!r} is not a {'whole ' * whole}number")
        if whole and abs(float(text.replace(",", ""))) >= MAX_WHOLE:
            raise self.fault(line, f"{text!r} is too large; the limit is {MAX_WHOLE:.0e}")
        return float(text.replace(",", ""))


def read_table(path: Path) -> Table:
    """A table whose rows start with a number."""
    heading: list[str] = []
    lines: list[int] = []
    rows, has_commas = [], False
    for number, line in enumerate(read_text(path).splitlines(), 1):
        fields = split_fields(line)
        if not fields:
            continue
        comment = fields[0][0] == "#" and not _NO_VALUE.match(fields[0])
        if not lines and (comment or not _is_row(fields)):
            heading.append(line.strip().lower())
        elif not comment:
            has_commas = has_commas if lines else "," in line or ";" in line
            lines.append(number)
            rows.append(tuple(fields))
    return Table(path, heading, lines, rows, has_commas)


def split_fields(line: str) -> list[str]:
    """A quoted number such as "1,200", whose comma may group digits or be decimal, keeps it."""
    if '"' in line:
        line = _QUOTED.sub(lambda quoted: _unquoted(quoted[1]), line)
    if ";" in line or "\t" in line:  # beside these separators, a comma between digits is decimal
        line = re.sub(r"(?<=\d),(?=\d)", ".", line).replace(";", " ")
    return line.translate(_BLANKS).split()


def _unquoted(number: str) -> str:
    if not _GROUPED.match(number):
        return number.replace(",", ".")
    return number.replace(",", "" if "." in number or number.count(",") > 1 else _KEPT_COMMA)


def _is_row(fields: list[str]) -> bool:
    """A first row with a faulty first value must not pass for a title."""
    numbers_follow = len(fields) > 3 and all(map(_NUMBER.match, fields[1:]))
    return bool(_NUMBER.match(fields[0]) or _NO_VALUE.match(fields[0]) or numbers_follow)


def _is_number(text: str, whole: bool) -> bool:
    try:
        return float(text).is_integer() if whole else math.isfinite(float(text))
    except ValueError:
        return False
