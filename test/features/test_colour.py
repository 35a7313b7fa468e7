import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import picture

from loop_closure_bovw.features.colour import (
    REFERENCE_BINS,
    colour_distance,
    colour_signature,
    fused_distance,
)
from loop_closure_bovw.maps.keyframe import Frame, Keyframe
from loop_closure_bovw.retrieval.colour_index import ColourIndex


def dense(image, bins):
    pixels = cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb).reshape(-1, 3)
    rows = np.arange(len(image)).repeat(image.shape[1])
    ranges = [(0, 256)] * 3 + [(0, len(image))]
    counts, _ = np.histogramdd(np.c_[pixels, rows], (bins[0], bins[1], *bins[1:]), ranges)
    return counts / len(pixels)


@given(st.integers(0, 50), st.sampled_from([(12, 32, 4), (4, 8, 1), (6, 64, 2)]))
def test_the_distance_is_one_minus_the_intersection_of_joint_histograms(seed, bins):
    a, b = picture(seed)[:64, :64], picture(seed)[9:73, 20:84]
    expected = 1 - np.minimum(dense(a, bins), dense(b, bins)).sum()
    signatures = colour_signature(a, bins), colour_signature(b, bins)
    assert colour_distance(*signatures) == pytest.approx(expected)


def test_bands_tell_sky_over_road_from_road_over_sky():
    image = np.zeros((64, 64, 3), np.uint8)
    image[:32], image[32:] = (230, 150, 90), (40, 60, 90)
    signatures = (colour_signature(view, REFERENCE_BINS) for view in (image, image[::-1].copy()))
    assert colour_distance(*signatures) == 1


def test_a_grey_image_has_no_signature_and_leaves_the_feature_distance_alone():
    plain = cv2.cvtColor(picture(0), cv2.COLOR_BGR2GRAY)
    assert colour_signature(cv2.merge([plain] * 3), REFERENCE_BINS) is None
    assert fused_distance(colour_distance(None, None), 0.4, 0.9) == 0.4
    assert fused_distance(0.2, 0.4, 0.9) == pytest.approx(0.18)


def test_the_index_finds_a_shifted_view_until_it_is_removed():
    def keyframe(number, image):
        return Keyframe(Frame(number, 0, 0), None, colour=colour_signature(image, (6, 64, 4)))

    index, keyframes = ColourIndex(), [keyframe(n, picture(n)) for n in range(30)]
    for each in keyframes:
        index.add(each)
    query = keyframe(99, picture(7)[:, 15:])
    assert index.search(query).best()[0][1] == 7
    assert 7 not in index.search(query, {7}).ids
    index.remove(keyframes[7])
    assert 7 not in index.search(query).ids
