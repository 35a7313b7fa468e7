import cv2
import numpy as np
import pytest
from support import picture

from loop_closure_bovw import BovwError
from loop_closure_bovw.patches.frames import extract_patches, from_keypoints, to_frames

IMAGE = picture(0)[..., 1].copy()


@pytest.mark.parametrize(
    "keypoints",
    [
        [cv2.KeyPoint(100.5, 80.5, 8, 0)],
        [[100.5, 80.5, 1 / 16, 0, 1 / 16]],
        [[100.5, 80.5, 4, 0, 0, 4]],
        [[[4, 0, 100.5], [0, 4, 80.5]]],
        from_keypoints([cv2.KeyPoint(100.5, 80.5, 4)], 2 * np.eye(2)),
    ],
    ids=["opencv", "ellipse", "xyA", "frame", "opencv with a shape"],
)
def test_every_form_of_keypoint_gives_the_same_pixels(keypoints):
    assert (extract_patches(IMAGE, keypoints, 32, 4)[0] == IMAGE[65:97, 85:117]).all()


def test_a_turned_keypoint_gives_a_turned_patch():
    upright, turned = extract_patches(
        IMAGE, [cv2.KeyPoint(100.5, 80.5, 8, a) for a in (0, 90)], 32, 4
    )
    assert (turned == np.rot90(upright)).all()


def test_a_frame_maps_the_unit_circle_onto_its_ellipse():
    shape = to_frames(np.array([[0, 0, 0.3, 0.1, 0.2]]))[0, :, :2]
    assert shape.T @ np.array([[0.3, 0.1], [0.1, 0.2]]) @ shape == pytest.approx(np.eye(2))


def test_a_large_region_does_not_alias_and_borders_are_replicated():
    board = np.uint8(np.indices((400, 400)).sum(axis=0) % 2 * 200)
    assert extract_patches(board, [cv2.KeyPoint(200, 200, 37)], 16, 4) == pytest.approx(100, abs=3)
    assert (extract_patches(IMAGE, [cv2.KeyPoint(-50, -50, 2)]) == IMAGE[0, 0]).all()


def test_what_is_no_ellipse_is_refused():
    with pytest.raises(BovwError, match="an ellipse needs"):
        to_frames(np.array([[0, 0, 1, 2, 1]]))
