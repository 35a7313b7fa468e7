"""Ways to damage bytes, text and values, all chosen by the bytes of a case."""

import io
import re
import zlib

import numpy as np

from loop_closure_bovw.fleet.packing import pack, unpack

CASE_BYTES = 256
NUMBERS = (0, -1, 1, 2, 255, 0.5, 1e-30, 1e30, 1e308, 2**31, 2**32, 2**62, -(2**63))
NUMBERS += (float("nan"), float("inf"))
WORDS = (*map(str, NUMBERS), "", "null", "true", "[]", "{}", '"a"', "[[1]]", "1" + "0" * 400)


class Dice:
    """A target's choices, read from the bytes of a case, and 0 once those run out.

    Changing one byte changes one choice, so a fuzzer can build on a case that got far.
    """

    def __init__(self, case):
        self._case = io.BytesIO(case)

    def bytes(self, count):
        return self._case.read(count).ljust(count, b"\0")

    def below(self, limit):
        # Four spare bits keep the remainders about equally likely.
        return int.from_bytes(self.bytes((int(limit).bit_length() + 11) // 8), "little") % limit

    def fraction(self):
        return self.below(2**20) / 2**20

    def noise(self, shape):
        return np.random.default_rng(self.below(256)).integers(256, size=shape, dtype=np.uint8)


def random_case(seed):
    return np.random.default_rng(seed).bytes(CASE_BYTES)


def pick(dice, choices):
    return choices[dice.below(len(choices))]


def broken(dice, data):
    """Bytes that are cut short, lose a part, or have a few places overwritten."""
    data, kind = bytearray(data), dice.below(6)
    if kind < 2:
        start = dice.below(len(data) + 1)
        del data[start : None if kind else start + pick(dice, (1, 4, 8, 32))]
    for _ in range(pick(dice, (1, 1, 3, 20)) * (kind >= 2 and len(data) > 4)):
        # Headers and indices lie at the ends.
        start = int(np.sin(np.pi / 2 * dice.fraction() ** 1.3) ** 2 * (len(data) - 4))
        free = dice.bytes(4)
        patch = pick(dice, (free[:1], free, b"\xff" * 4, b"\0" * 4, b"\xff\xff\xff\x7f"))
        data[start : start + len(patch)] = patch
    return bytes(data)


def garbled(dice, text):
    """Text in which a few numbers or words are others."""
    parts = re.split(r"([\w.-]+)", text)
    for _ in range(pick(dice, (1, 1, 2, 5)) * (len(parts) > 1)):
        parts[1 + 2 * dice.below(len(parts) // 2)] = pick(dice, WORDS)
    return "".join(parts)


def written(dice, path, text):
    path.write_bytes(garbled(dice, text).encode() if dice.below(4) else broken(dice, text.encode()))
    return path


def unsound(dice, value):
    if dice.below(5) == 0 or not isinstance(value, bytes | str):
        return pick(dice, (*NUMBERS, None, "a", b""))
    if isinstance(value, str):
        return garbled(dice, value)
    if value and len(value) % 8 == 0 and dice.below(2):
        kind = pick(dice, (np.float64, np.float64, np.float32, np.int64))
        numbers = np.frombuffer(value, kind).copy()
        with np.errstate(all="ignore"):
            numbers[dice.below(len(numbers))] = np.array(pick(dice, NUMBERS)).astype(kind)
        return numbers.tobytes()
    return broken(dice, value)


def spoil(dice, rows):
    """Make a value or two unsound in these rows."""
    for _ in range(pick(dice, (1, 1, 1, 2))):
        row, name = pick(dice, [(row, name) for row in rows for name in row])
        row[name] = unsound(dice, row[name])


def repacked(dice, data):
    """With damage to the bytes, to what they inflate to, or mostly to values."""
    if (kind := dice.below(10)) < 2:
        return zlib.compress(broken(dice, zlib.decompress(data))) if kind else broken(dice, data)
    rows = unpack(data)
    spoil(dice, rows.values())
    return pack(rows)
