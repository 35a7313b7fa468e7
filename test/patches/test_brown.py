import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_data

from loop_closure_bovw import BovwError
from loop_closure_bovw.patches.brown import PatchSet, PatchWriter
from loop_closure_bovw.patches.evaluate import fpr95

PATCHES = np.random.default_rng(0).integers(256, size=(300, 64, 64), dtype=np.uint8)


@pytest.fixture
def folder(tmp_path):
    writer = PatchWriter(tmp_path)
    for rows in np.split(np.arange(300), [100]):
        writer.add(PATCHES[rows], rows // 2, np.c_[rows, np.full((len(rows), 4), 0.5)])
    writer.finish(np.array([(0, 1), (2, 299), (4, 7)]))
    return tmp_path


def test_a_set_reads_back_and_lies_left_to_right_then_top_to_bottom(folder):
    patches = PatchSet(folder)
    assert (np.concatenate(list(patches.batches(np.arange(300)))) == PATCHES).all()
    assert (cv2.imread(str(folder / "patches0001.bmp"), 0)[64:128, 128:192] == PATCHES[274]).all()
    assert patches.interest_points()[7].tolist() == [7, 0.5, 0.5, 0.5, 0.5]
    assert (folder / "m50_1_2_0.txt").read_text().splitlines()[1] == "2 1 0 299 149 0"


def test_a_pair_list_may_have_seven_columns_and_any_number_of_rows(folder):
    (folder / "m50_100000_100000_0.txt").write_text("3 1 0 2 1 0 0\r\n3 1 0 9 4 0 0\r\n")
    pairs, matching = PatchSet(folder).pairs()
    assert (pairs.tolist(), matching.tolist()) == ([[3, 2], [3, 9]], [True, False])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("patches0001.bmp", None, r"info.txt, line 257: .* patches0001.bmp, which is missing"),
        ("patches0001.bmp", "BM", "patches0001.bmp is cut short"),
        ("interest.txt", "0 1 1 0 0\n", "interest.txt, line 2: the file ends"),
        (
            "m50_1_2_0.txt",
            "0 0 0 1 0 0\n300 0 0 1 0 0\n",
            "0.txt, line 2: patch 300 is out of range",
        ),
        ("info.txt", "0 0\n1e30 0\n", "info.txt, line 2: '1e30' is too large"),
        ("m50_1_2_0.txt", "0 0 0 1\n", "0.txt, line 1: expected 5 values"),
    ],
)
def test_a_faulty_set_is_refused_by_file_and_line(folder, name, content, message):
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content)
    with pytest.raises(BovwError, match=message):
        patches = PatchSet(folder)
        patches[299], patches.interest_points(), patches.pairs()


@needs_data
def test_real_sheets_are_read(tmp_path):
    sheet = min((DATA / "brown_sheets").glob("*.bmp"))
    (tmp_path / "patches0000.bmp").symlink_to(sheet)
    (tmp_path / "info.txt").write_text("0 0\n" * 256)
    assert (PatchSet(tmp_path)[17] == cv2.imread(str(sheet), 0)[64:128, 64:128]).all()


def test_fpr95_is_over_the_non_matches_and_accepts_ties():
    true, false = np.arange(1, 21), np.array([5, 19, 19, 20, 30, 30, 30, 30, 30, 30])
    assert fpr95(np.r_[true, false], np.arange(30) < 20) == 0.3


@given(st.lists(st.integers(0, 9), min_size=1), st.lists(st.integers(0, 9), min_size=1))
def test_fpr95_is_the_first_rate_at_which_recall_reaches_95_percent(true, false):
    limit = next(t for t in range(10) if 100 * sum(d <= t for d in true) >= 95 * len(true))
    matching = np.arange(len(true + false)) < len(true)
    assert fpr95(np.array(true + false), matching) == sum(d <= limit for d in false) / len(false)
