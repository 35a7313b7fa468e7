"""A wrong sensor gives a weaker or a wider pose, and never a sure wrong one."""

import functools
from itertools import pairwise

import numpy as np
import pytest
from support import SECOND, SMALL, street

from loop_closure_bovw import Config, LoopDetector, Sensors
from loop_closure_bovw.geometry.pose import inverse, step_between
from loop_closure_bovw.geometry.sensors import usable
from loop_closure_bovw.offline.rendering import drive

BODIES = drive.laps(1.3, 60)
POSES = [pose @ drive.BODY_T_CAMERA for pose in BODIES]


@functools.cache
def views():
    return [street(2).render(pose) for pose in POSES]


def slipping(steps, factor):
    way = BODIES[:1]
    for n, (before, after) in enumerate(pairwise(BODIES)):
        step = inverse(before) @ after
        step[:3, 3] *= factor if n in steps else 1
        way.append(way[-1] @ step)
    return way


def loops_with(depth=None, odometry=BODIES, mounting=drive.BODY_T_CAMERA, detector=None):
    detector, loops = detector or LoopDetector(), []
    for n, (image, metres) in enumerate(views()):
        poses = odometry and odometry[n], mounting
        sensors = Sensors(SMALL, depth(metres) if depth else None, None, None, *poses)
        loops += filter(None, [detector.process(image, n * SECOND, sensors).loop])
    assert len(loops) >= 15
    for loop in loops:
        assert bool(loop.pose.reason) == (loop.pose.kind != "metric")
        if loop.pose.kind == "metric":
            truth = inverse(POSES[loop.match.position]) @ POSES[loop.query.position]
            error = step_between(loop.pose.match_T_query, truth)
            assert error @ np.linalg.solve(loop.pose.covariance, error) < 5**2
    return loops


def part(loops, words):
    """Of the loops whose reason has these words; without words, of the metric ones."""
    reasons = [loop.pose.reason for loop in loops]
    return np.mean([words in reason if words else not reason for reason in reasons])


@pytest.mark.parametrize("factor", [0.2, 1.4, 5])
def test_depth_in_the_wrong_unit_is_named_once(caplog, factor):
    assert part(loops_with(lambda depth: factor * depth), "depth_units_per_metre") > 0.9
    assert caplog.text.count("times as far as by odometry") == 1


def test_a_small_error_of_scale_widens_the_covariance():
    assert part(loops_with(lambda depth: 1.1 * depth), "") > 0.9


def test_a_map_with_depth_in_the_wrong_unit_is_found_out_by_a_later_session():
    detector = LoopDetector(Config())
    for n, (image, metres) in enumerate(views()[:30]):
        detector.process(image, n * SECOND, Sensors(SMALL, 3 * metres))
    detector.new_session()
    detector.process(*views()[0][:1], 0, Sensors(SMALL, odom_T_body=POSES[0]))
    later = [
        detector.process(views()[n][0], n * SECOND, Sensors(SMALL, odom_T_body=POSES[n])).loop
        for n in range(1, 20)
    ]
    assert part(list(filter(None, later)), "depth_units_per_metre") > 0.8


def test_depth_that_is_not_registered_is_found_out_without_odometry():
    loops = loops_with(lambda depth: depth[30:-30, 40:-40], odometry=None)
    assert part(loops, "same scene") > 0.3


@pytest.mark.parametrize(
    ("steps", "factor"),
    [(range(6, 15), 1.5), (range(12), 1.6), ([9], 3.5)],
    ids=["slip", "slip from the start", "a jump"],
)
def test_slip_weakens_the_loops_that_it_touches(steps, factor):
    loops = loops_with(odometry=slipping(steps, factor))
    assert part(loops, "wheel slip or a jump") > 0 < part(loops, "")


def test_sound_depth_stays_metric_beside_slipping_wheels():
    assert part(loops_with(np.asarray, slipping(range(6, 15), 1.5)), "") > 0.9


def test_a_missing_mounting_is_named_and_keeps_poses_out_of_the_body_frame(caplog):
    assert part(loops_with(mounting=None), "suspect its mounting") > 0.9
    detector = LoopDetector(Config(pose_frame="body"))
    metric = [
        loop.pose
        for loop in loops_with(np.asarray, mounting=np.eye(4), detector=detector)
        if loop.pose.kind == "metric"
    ]
    assert len(metric) >= 15 and "Set camera_mounting" in caplog.text
    assert all(pose.mounting_is_doubtful and not pose.in_body_frame for pose in metric)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("depth", np.zeros((240, 320), np.uint8), "uint8"),
        ("depth", np.zeros((180, 320), np.uint16), "not registered"),
        ("depth", [[1.0]], "not an array"),
        ("right", np.zeros((100, 100), np.uint8), "calibration is for 320x240"),
        ("odom_T_body", np.zeros((4, 4)), "rotation"),
        ("odom_T_body", "here", "4x4"),
    ],
)
def test_a_bad_input_is_left_out_alone(name, value, words):
    sound = {"depth": np.ones((60, 80)), "right": views()[0][0], "odom_T_body": np.eye(4).tolist()}
    kept = usable(Sensors(SMALL, right_calibration=SMALL, **sound | {name: value}), SMALL.size)
    assert [other for other in sound if getattr(kept, other) is None] == [name]
    assert words in kept.fault and kept.calibration == SMALL
