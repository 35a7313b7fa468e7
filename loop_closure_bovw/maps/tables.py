"""The map file as SQLite tables whose rows carry checksums.

SQLite notices neither a changed byte inside a row, nor a copy whose pages are from two moments. So
each row has a CRC-32, and the table `seals` has the sum of them for each table.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

MAX_VALUES = 30_000  # in one statement; SQLite takes 32,766

Row = dict[str, Any]  # by column; one that is left out is NULL
Changes = dict[str, dict[Any, Row | None]]  # by table and key; None deletes the row
Schema = Mapping[str, Sequence[str]]  # the columns of each table, its key first
TEXT_KEY = "name"  # any other key is a whole number


def checksum(row: Row) -> int:
    """Of the columns that are not NULL, so that adding a column changes no checksum."""
    held = [item for item in sorted(row.items()) if item[1] is not None]
    outline = {name: len(value) if type(value) is bytes else value for name, value in held}
    total = zlib.crc32(json.dumps(outline).encode())
    for _, value in held:
        if type(value) is bytes:
            total = zlib.crc32(value, total)
    return total


def create(connection: sqlite3.Connection, schema: Schema) -> None:
    """Columns have no type, or SQLite would convert values and so change their checksums."""
    connection.execute("CREATE TABLE seals (name TEXT PRIMARY KEY, total INTEGER NOT NULL)")
    for table, (key, *others) in schema.items():
        first = f"{key} {'TEXT' if key == TEXT_KEY else 'INTEGER'} PRIMARY KEY"
        connection.execute(f"CREATE TABLE {table} ({', '.join([first, 'checksum', *others])})")
        connection.execute("INSERT INTO seals VALUES (?, 0)", (table,))


def write(connection: sqlite3.Connection, schema: Schema, changes: Changes) -> None:
    """Many rows go in one statement, since after each this thread waits for the interpreter."""
    for table, by_key in changes.items():
        columns, items = schema[table], list(by_key.items())
        step, blank = MAX_VALUES // (len(columns) + 1), f"({_marks(len(columns) + 1)})"
        for part in (items[start : start + step] for start in range(0, len(items), step)):
            rows: list[Any] = [
                (checksum(row), *map(row.get, columns)) for _, row in part if row is not None
            ]
            old = f"FROM {table} WHERE {columns[0]} IN ({_marks(len(part))})"
            keys, added = [key for key, _ in part], sum(row[0] for row in rows)
            seal = f"total + ? - (SELECT coalesce(sum(checksum), 0) {old})"
            connection.execute(
                f"UPDATE seals SET total = {seal} WHERE name = ?", (added, *keys, table)
            )
            if len(rows) < len(part):
                connection.execute(f"DELETE {old}", keys)
            if rows:
                names, values = ", ".join(columns), ", ".join([blank] * len(rows))
                connection.execute(
                    f"REPLACE INTO {table} (checksum, {names}) VALUES {values}", [*chain(*rows)]
                )


def read(connection: sqlite3.Connection, table: str, seal: int | None) -> Iterator[Row]:
    """A table's rows by ascending key. Raises ValueError unless they add up to a given `seal`."""
    cursor = connection.execute(f"SELECT * FROM {table} ORDER BY rowid")
    columns, total = [column[0] for column in cursor.description], 0
    for values in cursor:
        row = dict(zip(columns, values, strict=True))
        if seal is not None:
            total += (expected := row.pop("checksum"))
            if checksum(row) != expected:
                raise ValueError(f"a row of the table {table} does not match its checksum")
        yield row
    if seal not in (None, total):
        raise ValueError(f"the table {table} is not as it was written")


def find(
    connection: sqlite3.Connection, table: str, number: int, where: str = "1", *values: Any
) -> Row | None:
    """The row with this id. Raises ValueError if it is damaged."""
    query = f"SELECT * FROM {table} WHERE id = ? AND {where} LIMIT 1"
    cursor = connection.execute(query, (number, *values))
    if (found := cursor.fetchone()) is None:
        return None
    row = dict(zip((column[0] for column in cursor.description), found, strict=True))
    if "checksum" in row and row.pop("checksum") != checksum(row):  # format 1 has none
        raise ValueError("it does not match its checksum")
    return row


def _marks(count: int) -> str:
    return ", ".join("?" * count)
