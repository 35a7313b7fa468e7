"""Lists of postings, one list per word, in chained blocks.

A posting is a descriptor and its owner, `slot * stride + row`. The lists are the only home of the
descriptors: a query then reads memory in runs, which is five times faster than following a
pointer per descriptor. A keyframe's postings lie next to each other in every list, oldest
keyframe first.
"""

import numpy as np

from ..kernels.compiling import kernel, prefetch

BLOCK = 4  # postings; cell number c is in block c // BLOCK
NEWEST, COUNT, KEYFRAMES = 0, 1, 2  # columns of the table of words
_AHEAD = 8


class Postings:
    def __init__(self, words: int, slots: int, stride: int, like: np.ndarray) -> None:
        """Room for `slots` keyframes of `stride` descriptors like the rows of `like`."""
        most = slots * stride
        blocks = 2 + most // BLOCK + min(words, most)
        self._stride = stride
        self.table = np.zeros((words, 3), np.uint32)
        self.descriptors = _aligned((blocks * BLOCK, like.shape[1]), like.dtype)
        self.owners = _aligned((blocks * BLOCK,), np.dtype(np.uint32))
        self.cell_of = np.zeros(most, np.uint32)  # by owner
        self._before = np.zeros(blocks, np.uint32)  # the next older or next free block; 0 is none
        self._pool = np.zeros(2, np.uint32)  # blocks ever used, and the first free one

    def add(self, words: np.ndarray, owners: np.ndarray, descriptors: np.ndarray) -> None:
        """Append postings, each to the list of its word. Words and owners are (D,) uint32."""
        lists = self.table, self._before, self._pool, self.owners
        cells = _append(*lists, words, owners, self._stride)
        _store(cells, owners, descriptors, self.cell_of, self.descriptors)

    def blocks(self, words: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
        """The blocks of the lists of (W,) uint32 words end to end, and the (W,) lists' lengths.

        Only a list's last block is part full. A list longer than `limit` counts as empty.
        """
        return _blocks(self.table, self._before, words, limit)

    def read(self, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Like `blocks`, but with the cell of every posting."""
        blocks, counts = self.blocks(words, 2**32)
        return _cells(blocks, counts), counts

    def remove(self, words: np.ndarray, slot: int) -> int:
        """Take a keyframe's postings out of the lists of these distinct words; how many?"""
        cells, counts = self.read(words)
        kept = self.owners[cells] // self._stride != slot
        cells = cells[kept]
        self.clear(words)
        self.add(words.repeat(counts)[kept], self.owners[cells], self.descriptors.take(cells, 0))
        return len(kept) - len(cells)

    def clear(self, words: np.ndarray) -> None:
        """Empty the lists of these words. Their cells keep their content until the next `add`."""
        _clear(self.table, self._before, self._pool, words)


def _aligned(shape: tuple[int, ...], kind: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = int(np.prod(shape)) * kind.itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(kind).reshape(shape)


@kernel
def _append(
    table: np.ndarray,
    before: np.ndarray,
    pool: np.ndarray,
    owner_of: np.ndarray,
    words: np.ndarray,
    owners: np.ndarray,
    stride: int,
) -> np.ndarray:
    cells = np.empty(len(words), np.uint32)
    for row in range(len(words)):
        if row + 2 * _AHEAD < len(words):
            prefetch(table, words[row + 2 * _AHEAD])
            prefetch(owner_of, table[words[row + _AHEAD], NEWEST] * BLOCK)
        word = words[row]
        block, count = np.int64(table[word, NEWEST]), np.int64(table[word, COUNT])
        last = owner_of[block * BLOCK + (count - 1) % BLOCK]
        if count == 0 or last // np.uint32(stride) != owners[row] // np.uint32(stride):
            table[word, KEYFRAMES] += 1
        if count % BLOCK == 0:
            fresh = np.int64(pool[1])
            if fresh:
                pool[1] = before[fresh]
            else:
                pool[0] += 1
                fresh = np.int64(pool[0])
            before[fresh] = block
            table[word, NEWEST] = block = fresh
        cells[row] = block * BLOCK + count % BLOCK
        owner_of[cells[row]] = owners[row]
        table[word, COUNT] = count + 1
    return cells


@kernel
def _store(
    cells: np.ndarray,
    owners: np.ndarray,
    descriptors: np.ndarray,
    cell_of: np.ndarray,
    stored: np.ndarray,
) -> None:
    for row in range(len(cells)):
        if row + 2 * _AHEAD < len(cells):
            prefetch(stored, cells[row + 2 * _AHEAD])
        cell_of[owners[row]] = cells[row]
        for column in range(descriptors.shape[1]):
            stored[cells[row], column] = descriptors[row, column]


@kernel
def _blocks(
    table: np.ndarray, before: np.ndarray, words: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """All chains are followed a block at a time, so that their reads from memory overlap."""
    counts = np.empty(len(words), np.int64)
    chains = np.empty((len(words), 2), np.uint32)  # a block, and its place in the result
    total = busy = 0
    for row in range(len(words)):
        count = np.int64(table[words[row], COUNT])
        counts[row] = count if count <= limit else 0
        total += (counts[row] + BLOCK - 1) // BLOCK
        chains[busy, 0], chains[busy, 1] = table[words[row], NEWEST], total - 1
        busy += counts[row] > 0
    blocks = np.empty(total, np.uint32)
    while busy:
        going, busy = busy, 0
        for chain in range(going):
            block, place = chains[chain, 0], chains[chain, 1]
            blocks[place] = block
            older = before[block]
            prefetch(before, older)
            chains[busy, 0], chains[busy, 1] = older, place - 1
            busy += older != 0
    return blocks, counts


@kernel
def _cells(blocks: np.ndarray, counts: np.ndarray) -> np.ndarray:
    cells = np.empty(len(blocks) * BLOCK, np.uint32)
    first = done = 0
    for count in counts:
        for entry in range(count):
            cells[done + entry] = blocks[first + entry // BLOCK] * BLOCK + entry % BLOCK
        first += (count + BLOCK - 1) // BLOCK
        done += count
    return cells[:done]


@kernel
def _clear(table: np.ndarray, before: np.ndarray, pool: np.ndarray, words: np.ndarray) -> None:
    for word in words:
        block = table[word, NEWEST]
        while block:
            older = before[block]
            before[block], pool[1] = pool[1], block
            block = older
        table[word, NEWEST] = table[word, COUNT] = table[word, KEYFRAMES] = 0
