import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import features_of, picture

from loop_closure_bovw import Config
from loop_closure_bovw.features.features import Features
from loop_closure_bovw.geometry.coverage import _nearest_around, relief
from loop_closure_bovw.geometry.evidence import fit_views, measured
from loop_closure_bovw.geometry.image_motion import step_from
from loop_closure_bovw.geometry.matching import Matcher

seeds = st.integers(0, 2**32 - 1)


def evidence(a, b):
    views = features_of(a), features_of(b)
    fit, distinct = fit_views(*views, (None, None), Config())
    return measured(fit, views, distinct, [[], []], Matcher(0.95))


@given(seeds)
def test_the_nearest_descriptor_around_a_spot_is_found(seed):
    rng = np.random.default_rng(seed)
    spots, corners = rng.uniform(-20, 700, (2, 80, 2)).astype("f4") * np.float32((1, 0.1))
    radii, (own, others) = (
        rng.uniform(0, 30, 80).astype("f4"),
        rng.integers(2**63, size=(2, 80, 4), dtype="u8"),
    )
    gaps = np.unpackbits((own[:, None] ^ others).view("u1"), axis=2).sum(axis=2)
    near = np.linalg.norm(spots[:, None] - corners, axis=2) < radii[:, None]
    expected = np.where(near, gaps, 256).min(axis=1)
    assert (_nearest_around(spots, radii, corners, own, others, False) == expected).all()


@given(seeds, st.integers(2, 64))
def test_relief_is_the_median_change_of_shift_between_neighbours(seed, count):
    here, there = np.random.default_rng(seed).uniform(0, 300, (2, count, 2)).astype("f4")
    nearest = np.linalg.norm(here[:, None] - here, axis=2).argsort(axis=1)[:, 1]
    changes = np.sort(np.linalg.norm((there - here)[nearest] - (there - here), axis=1))
    assert relief(here, there) == pytest.approx(changes[count // 2], rel=1e-4)


@given(seeds, st.floats(-3, 3), st.floats(-0.4, 0.4))
def test_a_motion_is_found_among_wrong_matches(seed, roll, zoom):
    rng = np.random.default_rng(seed)
    there = rng.uniform(-0.4, 0.4, (60, 2)) @ (1, 1j)
    here = there * np.exp(zoom + 1j * roll) + 0.1 - 0.05j
    here[::5] = rng.uniform(-0.4, 0.4, (12, 2)) @ (1, 1j)
    points = (np.float32(np.c_[z.real, z.imag] * 400 + (200, 150)) for z in (there, here))
    views = (Features(p, None, None, None, 0, (400, 300), 1.0) for p in points)
    motion, inliers = step_from(*views, np.int32(np.c_[:60, :60]))
    assert motion == pytest.approx((0.1, -0.05, roll, zoom), abs=0.01)
    assert inliers >= 48


@pytest.mark.parametrize("degrees", [0, 60])
def test_texture_that_should_match_and_does_not_makes_the_overlap_patchy(degrees):
    turn = cv2.getRotationMatrix2D((180, 128), degrees, 1) + ((0, 0, 9), (0, 0, 5))
    half = np.hstack([picture(0)[:, :170], picture(1)[:, 170:]])
    whole, part = (
        evidence(picture(0), cv2.warpAffine(i, turn, (340, 256))) for i in (picture(0), half)
    )
    assert whole.confirmed > 1.4 * part.confirmed
    assert whole.area > 1.4 * part.area
    assert whole.patchiness < part.patchiness
