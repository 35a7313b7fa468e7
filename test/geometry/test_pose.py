import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loop_closure_bovw import BovwError, Camera
from loop_closure_bovw.geometry import pose as se3
from loop_closure_bovw.geometry.solvers import Sightings, metric_pose, monocular_pose

seeds = st.integers(0, 2**32 - 1)
NOISE = 1e-3
# The query camera is half a metre to the right of the match camera, and turned to its left.
MOTION = se3.moved_by(np.eye(4), np.array([0.5, 0, 0.1, 0, -0.1, 0.05]))


def random_pose(rng):
    return se3.from_numbers(rng.normal(size=7))


def seen_from(match_T_query, points, rng):
    """Sightings of points that are given in the match camera's frame."""
    rays = [(points - match_T_query[:3, 3]) @ match_T_query[:3, :3], points]
    rays = [
        r / np.linalg.norm(r, axis=1)[:, None] + rng.normal(0, NOISE / 2, r.shape) for r in rays
    ]
    rays = [r / np.linalg.norm(r, axis=1)[:, None] for r in rays]
    return Sightings(*rays, np.full(len(points), NOISE))


def cloud(rng, flat=False):
    return rng.uniform((-2, -1.5, 4 if flat else 2.5), (2, 1.5, 4 if flat else 7), (150, 3))


def ranges_of(points):
    return np.linalg.norm(points, axis=1)[:, None] * (1, 0.01)


@given(seeds)
def test_quaternions_and_steps_round_trip(seed):
    rng = np.random.default_rng(seed)
    a, b = random_pose(rng), random_pose(rng)
    assert se3.from_numbers(se3.to_numbers(a)) == pytest.approx(a)
    assert se3.moved_by(a, se3.step_between(a, b)) == pytest.approx(b)


def test_a_quarter_turn_about_z_takes_x_to_y():
    pose = se3.from_numbers([1, 2, 3, 0, 0, 1, 1])
    assert pose @ (1, 0, 0, 1) == pytest.approx((1, 3, 3, 1))


@given(seeds)
def test_the_body_frame_covariance_is_that_of_the_moved_error(seed):
    rng = np.random.default_rng(seed)
    camera, match_X, query_X = (random_pose(rng) for _ in range(3))
    error = rng.normal(0, 1e-6, 6)
    body = se3.Pose("metric", camera, np.outer(error, error)).between(match_X, query_X)
    truth = match_X @ se3.moved_by(camera, error) @ se3.inverse(query_X)
    moved = se3.step_between(body.match_T_query, truth)
    assert body.covariance == pytest.approx(np.outer(moved, moved), rel=1e-3, abs=1e-15)


@pytest.mark.parametrize("flat", [False, True], ids=["cloud", "plane"])
def test_a_metric_pose_is_that_of_the_query_in_the_match_despite_outliers(flat):
    rng = np.random.default_rng(0)
    points = cloud(rng, flat)
    seen = seen_from(MOTION, points, rng)
    seen.query[:30] = seen.query[29::-1].copy()
    pose = metric_pose(seen, ranges_of(points))
    assert pose.kind == "metric"
    assert pose.match_T_query == pytest.approx(MOTION, abs=0.01)
    assert np.linalg.eigvalsh(pose.covariance).min() > 0


def test_ranges_that_contradict_the_rays_give_no_metric_pose():
    rng = np.random.default_rng(0)
    points = cloud(rng)
    assert metric_pose(seen_from(MOTION, points, rng), rng.permutation(ranges_of(points))) is None


@pytest.mark.parametrize(("stride", "metric"), [(0.3, True), (1.5, False)])
def test_a_poor_fit_is_metric_only_between_near_views(stride, metric):
    rng, motion = np.random.default_rng(0), se3.transform(np.eye(3), np.array([stride, 0, 0]))
    points = cloud(rng)
    seen = seen_from(motion, points, rng)
    assert metric_pose(seen, ranges_of(points)) is not None
    seen.query[:] += rng.normal(0, 1.5 * NOISE, seen.query.shape)
    assert (metric_pose(seen, ranges_of(points)) is not None) == metric


@pytest.mark.parametrize("flat", [False, True], ids=["cloud", "plane"])
def test_one_camera_gives_a_rotation_and_a_unit_direction(flat):
    rng = np.random.default_rng(0)
    pose = monocular_pose(seen_from(MOTION, cloud(rng, flat), rng), planar=flat)
    unit = se3.transform(MOTION[:3, :3], MOTION[:3, 3] / np.linalg.norm(MOTION[:3, 3]))
    assert pose.kind == "direction"
    assert pose.match_T_query == pytest.approx(unit, abs=0.03)


def test_without_parallax_there_is_only_a_rotation():
    rng, turn = np.random.default_rng(0), se3.transform(MOTION[:3, :3], np.zeros(3))
    pose = monocular_pose(seen_from(turn, cloud(rng), rng), planar=True)
    assert pose.kind == "rotation"
    assert pose.match_T_query == pytest.approx(turn, abs=1e-3)
    assert pose.covariance[0, 0] == se3.UNKNOWN


@pytest.mark.parametrize(
    ("model", "lens"),
    [
        ("plumb_bob", (-0.28, 0.07, 2e-4, 2e-5, 0)),
        ("rational_polynomial", (0.3, -0.1, 1e-4, 1e-4, 0.01, 0.6, -0.05, 0.02)),
        ("Fisheye", (0.02, -0.01, 0.003, -0.001)),
    ],
)
def test_rays_invert_the_projection_of_opencv(model, lens):
    camera, points = (
        Camera((640, 480), (400, 410, 320, 240), model, lens),
        cloud(np.random.default_rng(0)),
    )
    project = cv2.fisheye.projectPoints if model == "Fisheye" else cv2.projectPoints
    pixels = project(points[:, None], np.zeros(3), np.zeros(3), camera.matrix, np.array(lens))[0][
        :, 0
    ]
    assert camera.rays(pixels) == pytest.approx(points / ranges_of(points)[:, :1], abs=2e-4)


def test_a_fisheye_sees_behind_itself():
    camera = Camera((800, 800), (200, 200, 400, 400), "equidistant", (0, 0, 0, 0))
    ray = camera.rays(np.array([[400 + 200 * 1.8, 400]]))[0]
    assert ray == pytest.approx((np.sin(1.8), 0, np.cos(1.8)))


@pytest.mark.parametrize("focal", [0.8, 1e308])
def test_a_focal_length_that_cannot_be_pixels_is_refused(focal):
    with pytest.raises(BovwError, match="in pixels"):
        Camera((640, 480), (focal, 400, 320, 240))


def test_an_unknown_model_is_refused_by_name():
    with pytest.raises(BovwError, match="double_sphere"):
        Camera((640, 480), (400, 400, 320, 240), "double_sphere")
