import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import AgglomerativeClustering
from support import bovw, picture, rows, write_images

from loop_closure_bovw import Config
from loop_closure_bovw.offline.grouping import odd_ones_out, single_linkage


def sweep(seed, count, step=150):
    """Photos of which only neighbours overlap."""
    wall = np.hstack([picture(seed + n) for n in range(4)])
    return [wall[:, n * step :][:, :300].copy() for n in range(count)]


@given(st.integers(0, 2**32 - 1), st.integers(2, 12))
def test_sparse_grouping_is_single_linkage(seed, count):
    half = np.triu(np.random.default_rng(seed).uniform(0.3, 2, (count, count)), 1)
    settings = {"metric": "precomputed", "linkage": "single", "distance_threshold": 0.5}
    expected = AgglomerativeClustering(None, **settings).fit_predict(half + half.T)
    found = single_linkage(count, {(i, j): half[i, j] for i, j in np.argwhere(half)})
    assert ((found[:, None] == found) == (expected[:, None] == expected)).all()


@pytest.mark.parametrize("grey", [False, True])
def test_a_chain_of_neighbours_stays_together(grey):
    photos = [cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY) if grey else photo for photo in sweep(0, 5)]
    assert odd_ones_out(photos, Config()) == []


def test_strangers_are_printed_as_they_were_given(tmp_path):
    a, b, c = sweep(0, 3)
    write_images(tmp_path, [picture(30), a, c, picture(31), b])
    names = ["./000.png", "001.png", "002.png", "003.png", "004.png"]
    assert bovw("odd-one-out", *names, cwd=tmp_path).stdout == "./000.png\n003.png\n"


def test_places_join_a_revisit_and_part_other_walls(tmp_path):
    photos = sweep(0, 10, 40) + sweep(10, 10, 40) + sweep(0, 18, 40)[4:]
    bovw("places", write_images(tmp_path / "photos", photos), "--out", tmp_path / "out")
    places = {int(row["frame"]): row["place"] for row in rows(tmp_path / "out/places.csv")}
    assert max(places) > 22
    assert all(place == ("1" if 10 <= frame < 20 else "0") for frame, place in places.items())
    assert cv2.imread(str(tmp_path / "out/places.jpg")).std() > 0
