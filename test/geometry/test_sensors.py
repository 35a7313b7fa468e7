"""Poses of whole loops, from each kind of sensor, against the renderer's truth."""

import numpy as np
import pytest
from support import SECOND, SMALL, camera_poses, picture, street

from loop_closure_bovw import Camera, Config, LoopDetector, Sensors
from loop_closure_bovw.geometry.pose import inverse, moved_by, step_between
from loop_closure_bovw.offline.rendering.drive import BODY_T_CAMERA

POSES = camera_poses(1.25, 48)
FISHEYE = Camera((360, 300), (170, 170, 179.5, 149.5), "equidistant", (0.03, -0.01, 0, 0))
LEFT_T_RIGHT = moved_by(np.eye(4), np.array([0.4, 0.01, 0, 0.01, -0.03, 0.02]))
RIGHT = Camera(SMALL.size, SMALL.intrinsics, rig_T_camera=LEFT_T_RIGHT)


def outcomes_with(sensors_at, camera=SMALL, **settings):
    detector, views = LoopDetector(Config(**settings)), map(street(0, camera).render, POSES)
    return [
        detector.process(image, n * SECOND, sensors_at(POSES[n], depth))
        for n, (image, depth) in enumerate(views)
    ]


def loops_with(*arguments, **settings):
    return [outcome.loop for outcome in outcomes_with(*arguments, **settings) if outcome.loop]


def odometry(pose, _):
    return Sensors(SMALL, odom_T_body=pose @ inverse(BODY_T_CAMERA), body_T_camera=BODY_T_CAMERA)


def check_metric(loops, poses=POSES):
    metric = [loop for loop in loops if loop.pose.kind == "metric"]
    assert len(metric) >= 10
    misses, inside = [], []
    for loop in metric:
        truth = inverse(poses[loop.match.position]) @ poses[loop.query.position]
        error = step_between(loop.pose.match_T_query, truth)
        misses.append(np.linalg.norm(error[:3]))
        inside.append(error @ np.linalg.solve(loop.pose.covariance, error) < 12.59)
    assert np.median(misses) < 0.08
    assert max(misses) < 0.5
    assert np.mean(inside) >= 0.8


@pytest.mark.parametrize(
    "sensors_at",
    [
        lambda _, depth: Sensors(SMALL, depth),
        lambda _, depth: Sensors(SMALL, np.uint16(1000 * depth[::2, ::2])),
        lambda pose, _: Sensors(SMALL, None, street().render(pose @ LEFT_T_RIGHT)[0], RIGHT),
        odometry,
    ],
    ids=["metres", "small depth in millimetres", "unrectified stereo", "odometry"],
)
def test_loops_are_metric(sensors_at):
    check_metric(loops_with(sensors_at))


def test_a_fisheye_with_depth_gives_metric_loops():
    check_metric(loops_with(lambda _, depth: Sensors(FISHEYE, depth), FISHEYE))


def test_poses_can_be_between_body_frames():
    loops = loops_with(odometry, pose_frame="body")
    check_metric(loops, [pose @ inverse(BODY_T_CAMERA) for pose in POSES])
    assert all(loop.pose.in_body_frame == (loop.pose.kind == "metric") for loop in loops)


def test_without_depth_loops_are_weaker_and_without_calibration_they_have_no_pose():
    blind = loops_with(lambda _, depth: Sensors(SMALL, 0 * depth))
    assert "direction" in {loop.pose.kind for loop in blind} <= {"direction", "rotation", "none"}
    assert {loop.pose.kind for loop in loops_with(lambda *_: None)} == {"none"}


def test_the_gate_refuses_what_drift_cannot_explain_and_can_be_switched_off():
    def lost(pose, _):
        believed = pose.copy()
        believed[2, 3] += next(n for n, known in enumerate(POSES) if known is pose)
        return Sensors(SMALL, odom_T_body=believed)

    assert len(loops_with(lost, check_odometry=False)) >= 10
    assert len(loops_with(odometry, max_drift_fraction=0.05)) >= 10
    gated = outcomes_with(lost, max_drift_fraction=0.05)
    assert not any(outcome.loop for outcome in gated)
    assert sum(outcome.refusal.parameter == "max_drift_fraction" for outcome in gated) >= 8


def test_a_calibration_for_another_size_costs_only_the_pose(caplog):
    outcome = LoopDetector().process(np.tile(picture(0), (2, 2, 1))[:480, :640], 0, Sensors(SMALL))
    assert outcome.stored
    assert "640x480, but its calibration is for 320x240" in caplog.text
