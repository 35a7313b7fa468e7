import os
import subprocess
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from loop_closure_bovw.kernels.hamming import nearest_binary


@given(st.integers(0, 2**32 - 1), st.integers(1, 70), st.integers(2, 200), st.integers(-1, 140))
def test_nearest_rows_are_those_of_the_distance_matrix(seed, rows, columns, limit):
    rng = np.random.default_rng(seed)
    a, b = (rng.integers(2**64, size=(n, 4), dtype=np.uint64) for n in (rows, columns))
    b[0], b[-1] = ~a[0], a[-1]  # 256 bits apart must not wrap around to none
    gaps = np.unpackbits((a[:, None] ^ b).view(np.uint8), axis=2).sum(axis=2).clip(0, 255)
    forth, best, second, back = nearest_binary(a, b, limit)
    near = best <= limit
    assert (best == gaps.min(axis=1)).all()
    assert (forth == gaps.argmin(axis=1))[near].all()
    assert (second == np.sort(gaps, axis=1)[:, 1])[near].all()
    mutual = [i if near[i] and forth[i] == j else -1 for j, i in enumerate(gaps.argmin(axis=0))]
    assert back.tolist() == mutual


def test_an_empty_set_has_nothing_near():
    some, none = np.ones((3, 4), np.uint64), np.empty((0, 4), np.uint64)
    assert nearest_binary(some, none, 80)[1].tolist() == [255] * 3
    assert nearest_binary(none, some, 80)[3].tolist() == [-1] * 3


def test_a_processor_without_avx2_finds_the_same():
    plain = os.environ | {"NUMBA_CPU_NAME": "generic"}
    command = [sys.executable, "-m", "pytest", "-qp", "no:cacheprovider", __file__, "-k", "matrix"]
    done = subprocess.run(command, env=plain, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
