"""The rules by which messages become frames."""

import math

import numpy as np
import pytest
from bags import camera_info, pose_message, raw, shifted, transform
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL

from loop_closure_bovw import Config
from loop_closure_bovw.inputs.assembly import FrameAssembler
from loop_closure_bovw.inputs.body import Body


class Rig:
    """A camera with depth or odometry. A depth image shows its own number."""

    def __init__(self, depth=False, odometry=False):
        self.body = Body(Config())
        self.assembler = FrameAssembler(Config(), self.body, {"image": "/image", "depth": "/depth"})
        self.assembler.partners["depth"].expected = depth
        self.assembler.odometry.expected = odometry
        self.assembler.add_info("image", camera_info(SMALL))
        self.frames = []

    def send(self, kind, seconds, number=0):
        if kind == "image":
            self.assembler.add_image(raw(np.zeros((3, 4), np.uint8), "mono8", seconds))
        elif kind == "depth":
            pixels = np.full((3, 4), number, np.uint16)
            self.assembler.add_partner("depth", raw(pixels, "16UC1", seconds))
        else:
            self.body.add_pose(pose_message(shifted(number), seconds))
        self.frames += self.assembler.take_ready()

    def sensors(self):
        return [frame.load()[1] for frame in self.frames + self.assembler.take_ready(math.inf)]

    def depths(self):
        return [None if s.depth is None else s.depth[0, 0] for s in self.sensors()]


@given(
    rate=st.sampled_from([1 / 3, 5, 30, 60]),
    lag=st.integers(-2, 2),
    offset=st.floats(-0.004, 0.004),
    lost_images=st.sets(st.integers(5, 39), max_size=4),
    lost_depths=st.sets(st.integers(5, 39), max_size=1),
)
def test_each_image_gets_its_own_depth_or_none(rate, lag, offset, lost_images, lost_depths):
    lag = lag if rate > 1 else 0
    images, depths = (sorted({*range(40)} - lost) for lost in (lost_images, lost_depths))
    events = [(n, "image", n) for n in images] + [(n + lag + 0.5, "depth", n) for n in depths]
    rig = Rig(depth=True)
    for _, kind, n in sorted(events):
        rig.send(kind, 100 + n / rate + offset * (kind == "depth"), n)
    assert rig.depths() == [n if n in depths else None for n in images]


@pytest.mark.parametrize("bad", [0, 101.5, 2e9])
@pytest.mark.parametrize("kind", ["image", "depth"])
def test_one_bad_stamp_costs_one_pair(kind, bad):
    rig = Rig(depth=True)
    for n in range(60):
        for sent in ("image", "depth"):
            rig.send(sent, bad if (sent, n) == (kind, 10) else 100 + n / 7, n)
    assert rig.depths() == [None if n == 10 else n for n in range(60)]


def test_all_zero_stamps_pair_in_order():
    rig = Rig(depth=True)
    for n in range(5):
        rig.send("image", 0)
        rig.send("depth", 0, n)
    assert rig.depths() == [0, 1, 2, 3, 4]


def test_images_stop_waiting_for_depth_that_has_stopped_and_pair_again_when_it_returns():
    rig = Rig(depth=True)
    for n in range(60):
        rig.send("image", 1 + n / 10)
        if not 5 <= n < 50:
            rig.send("depth", 1 + n / 10, n)
        assert n < 30 or len(rig.frames) == n + 1
    assert rig.depths() == [None if 5 <= n <= 50 else n for n in range(60)]


@pytest.mark.parametrize("late", [-3, 0, 1, 8])
def test_odometry_may_come_late_and_start_over(late):
    events = [(n, "image", n) for n in range(100)] + [
        (n + late + 0.5, "odom", n) for n in range(100)
    ]
    rig = Rig(odometry=True)
    for _, kind, n in sorted(events):
        rig.send(kind, 1 + n % 50 / 10, n)
    assert [s.odom_T_body[0, 3] for s in rig.sensors()] == pytest.approx(range(100))


def test_a_bad_camera_info_or_depth_image_costs_only_the_pose():
    rig, info = Rig(depth=True), camera_info(SMALL)
    rig.assembler.add_partner("depth", raw(np.zeros((3, 4), np.uint16), "h264", 1))
    rig.send("image", 1)
    info.distortion_model, info.d = "double_sphere", np.ones(2)
    rig.assembler.add_info("image", info)
    rig.send("image", 2)
    rig.send("depth", 2)
    (image, first), (other, second) = (frame.load() for frame in rig.frames)
    assert image.shape == other.shape == (3, 4)
    assert (first.depth, first.calibration is None, second.calibration) == (None, False, None)
    assert "h264" in first.fault and "double_sphere" in second.fault


def test_a_moving_mounting_is_taken_at_the_stamp_and_a_ring_of_transforms_ends():
    body = Body(Config())
    for n in range(3):
        body.add_transforms(transform("base_link", "head", shifted(n), n), static=False)
    body.add_transforms(transform("head", "camera", shifted(0, 1)), static=True)
    assert body.body_T_camera("/camera", 500_000_000)[:2, 3] == pytest.approx((0.5, 1))
    body.add_transforms(transform("camera", "base_link", shifted(0)), static=True)
    assert body.body_T_camera("elsewhere", 0) is None
