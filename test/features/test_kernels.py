"""The feature kernels against a few lines of numpy or OpenCV."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import picture

from loop_closure_bovw.features.corners import fast_scores, find_corners
from loop_closure_bovw.features.describer import Describer
from loop_closure_bovw.features.pattern import REACH, load_pattern
from loop_closure_bovw.features.pyramid import grey, working_image

seeds = st.integers(0, 2**32 - 1)


def noise(seed, width=61, height=47):
    return np.random.default_rng(seed).integers(256, size=(height, width), dtype=np.uint8)


@given(seeds, st.integers(16, 90), st.integers(5, 60))
def test_fast_scores_find_the_corners_that_opencv_finds(seed, width, threshold):
    image = noise(seed, width)
    theirs = cv2.FastFeatureDetector.create(threshold, nonmaxSuppression=False).detect(image)
    ours = np.argwhere(fast_scores(image)[3:-3, 3:-3] > threshold) + 3
    assert {(x, y) for y, x in ours.tolist()} == {keypoint.pt for keypoint in theirs}


@pytest.mark.parametrize("size", [(1280, 720), (1281, 720), (2562, 1442)])
def test_a_large_colour_image_gives_the_working_image_of_its_grey_copy(size):
    image = cv2.resize(picture(0), size) // 2 + 60
    assert (
        cv2.absdiff(working_image(image[:, ::-1]), working_image(grey(image)[:, ::-1])).max() <= 2
    )
    assert image.flags.writeable


def test_a_dim_half_keeps_its_share_of_corners():
    image = grey(picture(1))
    image[:, 170:] //= 4
    corners = find_corners(image, 200, None)
    assert len(corners) == 200
    assert (corners[:, 0] > 176).sum() > 50


def test_a_blank_image_has_no_corners():
    assert len(find_corners(np.full((100, 100), 90, np.uint8), 50, None)) == 0


@given(seeds)
def test_descriptors_are_weighted_box_means_with_replicated_borders(seed):
    image, pattern = noise(seed), load_pattern()
    points = np.array([(0, 0), (60, 46), (30, 20)], np.float32)
    describer = Describer(pattern)
    measured = describer.measure(image, points, np.zeros(3, np.uint8))
    bits = np.unpackbits(describer.bits(measured).view(np.uint32).byteswap().view(np.uint8), 1)

    padded = np.pad(image, REACH, "edge").astype(float)
    for (x, y), found in zip(points.astype(int) + REACH, bits, strict=True):
        means = np.array(
            [
                padded[y + dy - side // 2 :, x + dx - side // 2 :][:side, :side].mean()
                for dx, dy, side in pattern.boxes.round().astype(int)
            ]
        )
        sums = (pattern.weights * means[pattern.terms]).sum(axis=1)
        clear = np.abs(sums) > 1e-2
        assert (found[clear] == (sums > 0)[clear]).all()


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_oriented_descriptors_survive_a_turn(quarters):
    image, describer = cv2.GaussianBlur(noise(2, 101, 101), (0, 0), 2), Describer(load_pattern())
    centre, found = np.array([[50, 50]], np.float32), []
    for view in (image, np.rot90(image, -quarters).copy()):
        measured = np.empty((2, len(describer.pattern.boxes)), np.uint16)
        angle = describer.measure_both(view, centre, np.array([[0, 1]]), measured)
        assert (measured[0] == describer.measure(view, centre, angle * 0)).all()
        assert (measured[1] == describer.measure(view, centre, angle)).all()
        found.append((int(angle[0]), describer.bits(measured[1:])))
    assert (found[1][0] - found[0][0]) % 256 == 64 * quarters
    assert np.unpackbits((found[0][1] ^ found[1][1]).view(np.uint8)).sum() < 12
