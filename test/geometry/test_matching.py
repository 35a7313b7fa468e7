import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL, camera_poses, features_of, picture, street

from loop_closure_bovw import Config
from loop_closure_bovw.geometry.evidence import fit_views
from loop_closure_bovw.geometry.matching import FLANN_FROM, Matcher
from loop_closure_bovw.geometry.pose import moved_by
from loop_closure_bovw.geometry.two_view import fit_two_views, is_regular


def evidence(a, b):
    return fit_views(features_of(a), features_of(b), (SMALL, SMALL), Config())[0]


@given(st.integers(0, 2**32 - 1), st.integers(1, 70), st.integers(2, 70), st.floats(0.5, 1))
def test_matches_are_mutual_and_pass_the_ratio_test(seed, rows, columns, ratio):
    rng = np.random.default_rng(seed)
    a, b = (rng.integers(2**20, size=(n, 4), dtype=np.uint64) for n in (rows, columns))
    gaps = np.unpackbits((a[:, None] ^ b).view(np.uint8), axis=2).sum(axis=2)
    best, second = np.sort(gaps, axis=1)[:, :2].T
    expected = [
        [i, j]
        for i, j in enumerate(gaps.argmin(axis=1))
        if gaps[:, j].argmin() == i and best[i] < ratio * second[i]
    ]
    assert Matcher(ratio).mutual(a, b).tolist() == expected


@pytest.mark.parametrize("l1", [False, True])
@pytest.mark.parametrize("count", [200, FLANN_FROM + 1], ids=["brute force", "flann"])
def test_sift_descriptors_find_their_noisy_copies(count, l1):
    rng = np.random.default_rng(0)
    a = rng.integers(5, 120, (count, 128), np.uint8)
    order = rng.permutation(count)
    pairs = Matcher(0.8, l1).mutual(a[order] + rng.integers(0, 5, a.shape, np.uint8), a)
    assert len(pairs) > 0.95 * count
    assert (order[pairs[:, 0]] == pairs[:, 1]).all()


@pytest.mark.parametrize(
    ("step", "model"),
    [
        ((0,) * 6, "homography"),
        ((0, 0, 0, 0.03, 0.15, 0.2), "homography"),
        ((0, 0, 2.5, 0, 0, 0), "epipolar"),
    ],
    ids=["identical", "pure rotation", "parallax"],
)
def test_two_views_of_a_street_verify(step, model):
    pose = camera_poses()[8]
    found = evidence(street().render(pose)[0], street().render(moved_by(pose, np.array(step)))[0])
    assert (found.model, found.inliers > 60) == (model, True)


def test_a_flat_scene_verifies_and_an_unrelated_one_does_not():
    slant = np.array([[0.9, 0.1, 5], [-0.05, 0.95, 12], [4e-4, 0, 1]])
    found = evidence(picture(0), cv2.warpPerspective(picture(0), slant, (340, 256)))
    assert (found.model, found.inliers > 80) == ("homography", True)
    assert evidence(picture(0), picture(1)).inliers < 12


def test_homographies_that_mirror_or_collapse_are_refused():
    point = np.array([10, 20])
    assert is_regular(np.diag([2, 1.5, 1]), point)
    assert not is_regular(np.diag([-1, 1, 1]), point)
    assert not is_regular(np.diag([1, 0.01, 1]), point)


@pytest.mark.parametrize("count", [0, 5, 30])
def test_degenerate_matches_fit_no_model(count):
    points = np.ones((count, 2), np.float32)
    assert not fit_two_views(points, points, 3).inliers.any()
