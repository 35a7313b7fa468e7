"""Bags as real drivers record them."""

from dataclasses import replace

import numpy as np
import pytest
from bags import camera_info, compressed, in_frame, pose_message, raw, shifted, transform, write_bag
from support import SMALL

from loop_closure_bovw import BovwError, Config
from loop_closure_bovw.inputs.camera_info import offset
from loop_closure_bovw.recordings.opening import open_recording

WIDE = replace(SMALL, intrinsics=(170.0, 170.0, 159.5, 119.5))


def grey(shade, frame="camera", seconds=1):
    return in_frame(frame, raw(np.full((6, 8), shade, np.uint8), "mono8", seconds))


def depth(value, frame="camera"):
    return in_frame(frame, raw(np.full((6, 8), value, np.uint16), "16UC1", 1))


def info(frame="camera", camera=SMALL, baseline=0.0):
    return in_frame(frame, camera_info(camera, baseline=baseline))


def sensors_of(tmp_path, messages, config=None, **options):
    bag = tmp_path / "bag"
    bag = bag if bag.exists() else write_bag(bag, messages)
    return [frame.sensors for frame in open_recording(bag, config or Config(), **options).frames()]


REALSENSE = [
    ("/cam/color/camera_info", info("color")),
    ("/cam/color/image_raw", grey(1, "color")),
    ("/cam/depth/camera_info", info("infra1", WIDE)),
    ("/cam/depth/image_rect_raw", depth(7, "infra1")),
]
INFRA = [
    ("/cam/infra1/camera_info", info("infra1", WIDE)),
    ("/cam/infra1/image_rect_raw", grey(2, "infra1")),
    ("/cam/infra2/camera_info", info("infra1", WIDE, 0.05)),
    ("/cam/infra2/image_rect_raw", grey(3, "infra2")),
]


def test_realsense_depth_that_is_not_aligned_is_named_and_not_used(tmp_path):
    (sensors,) = sensors_of(tmp_path, REALSENSE)
    assert sensors.depth is None
    assert "not registered" in sensors.fault and "/cam/depth/image_rect_raw" in sensors.fault
    assert sensors_of(tmp_path, [], Config(depth_registered=True))[0].depth[0, 0] == 7


def test_realsense_each_camera_finds_its_own_partner(tmp_path):
    aligned = [("/cam/aligned_depth_to_color/image_raw", depth(9, "color"))]
    messages = REALSENSE + INFRA + aligned
    assert sensors_of(tmp_path, messages, topic="/cam/color/image_raw")[0].depth[0, 0] == 9
    infra = {"topic": "/cam/infra1/image_rect_raw"}
    assert sensors_of(tmp_path, [], **infra)[0].depth[0, 0] == 7
    (stereo,) = sensors_of(tmp_path, [], Config(second_image="right"), **infra)
    assert (stereo.depth, stereo.right[0, 0]) == (None, 3)
    (alone,) = sensors_of(tmp_path, [], Config(second_image="none"), **infra)
    assert (alone.depth, alone.right, alone.fault) == (None, None, "")


def test_oak_depth_is_found_by_its_encoding_and_frame(tmp_path):
    messages = [("/oak/rgb/camera_info", info()), ("/oak/rgb/image_raw", grey(1))]
    assert (
        sensors_of(tmp_path, [*messages, ("/oak/stereo/image_raw", depth(7))])[0].depth[0, 0] == 7
    )


def test_zed_confidence_and_empty_twins_do_no_harm(tmp_path):
    empty = compressed(np.zeros((6, 8), np.uint8), "16UC1; jpeg compressed", 1)
    empty.data = empty.data[:0]
    packed = compressed(
        np.full((6, 8), 7, np.uint16), "16UC1; compressedDepth", 1, prefix=bytes(12)
    )
    messages = [
        ("/zed/left/camera_info", info()),
        ("/zed/left/image_rect_color", grey(1)),
        ("/zed/left/image_rect_color/zstd", compressed(np.zeros((6, 8), np.uint8), "zstd", 1)),
        ("/zed/confidence/confidence_map", raw(np.ones((6, 8), np.float32), "32FC1", 1)),
        ("/zed/depth/depth_registered/compressed", empty),
        ("/zed/depth/depth_registered/compressedDepth", packed),
    ]
    assert sensors_of(tmp_path, messages)[0].depth[0, 0] == 7


@pytest.mark.parametrize(("left", "right"), [(0, 0.1), (0.1, 0), (-0.1, 0), (0, 0)])
def test_the_baseline_may_be_on_either_camera_or_in_the_transforms(tmp_path, left, right):
    messages = [("/tf_static", transform("a", "b", shifted(0.1)))] * (left == right)
    for side, frame, baseline in (("left", "a", left), ("right", "b", right)):
        messages += [(f"/{side}/camera_info", info(frame, baseline=baseline))]
        messages += [(f"/{side}/image_rect", grey(1, frame))]
    (sensors,) = sensors_of(tmp_path, messages)
    assert offset(sensors.calibration, sensors.right_calibration) == pytest.approx((0.1, 0, 0))


def test_a_right_image_is_found_by_its_calibration_alone_or_by_name(tmp_path):
    messages = [("/a/camera_info", info()), ("/a/image", grey(1))]
    messages += [("/b/camera_info", info(baseline=0.1)), ("/b/image", grey(2))]
    messages += [("/c/camera_info", info(camera=WIDE, baseline=0.2)), ("/c/image", grey(3))]
    assert sensors_of(tmp_path, messages, topic="/a/image")[0].right[0, 0] == 2
    assert sensors_of(tmp_path, [], topic="/a/image", right_topic="/c/image")[0].right[0, 0] == 3
    with pytest.raises(BovwError, match="no images on /d; choose one:  --depth-topic /a/image"):
        sensors_of(tmp_path, [], topic="/a/image", depth_topic="/d")


def test_a_kalibr_file_names_the_right_topic_and_the_mounting(tmp_path):
    entry = "intrinsics: [9, 9, 4, 3], resolution: [8, 6], "
    entry += "distortion_model: none, distortion_coeffs: []"
    (tmp_path / "chain.yaml").write_text(
        f"cam0: {{{entry}, rostopic: /one, T_cam_imu: {shifted(-1).tolist()}}}\n"
        f"cam1: {{{entry}, rostopic: /two, T_cn_cnm1: {shifted(-0.1).tolist()}}}\n"
    )
    config = Config(calibration_file=str(tmp_path / "chain.yaml"))
    (sensors,) = sensors_of(tmp_path, [("/one", grey(1)), ("/two", grey(2))], config)
    assert (sensors.right[0, 0], sensors.body_T_camera[0, 3]) == (2, 1)
    assert offset(sensors.calibration, sensors.right_calibration) == pytest.approx((0.1, 0, 0))


@pytest.mark.parametrize("kind", ["Odometry", "PoseStamped", "PoseWithCovarianceStamped", "tf"])
def test_odometry_of_every_kind_with_the_mounting_in_the_robots_own_tf(tmp_path, kind):
    messages = [("/other/tf_static", transform("base_link", "camera", shifted(9)))]
    messages += [("/robot/tf_static", transform("base_footprint", "base_link", shifted(0, 0, 1)))]
    for n in range(1, 4):
        messages += [("/robot/cam/image", grey(1, seconds=n + 0.5))] * (n < 3)
        messages += [("/robot/tf", transform("base_link", "camera", shifted(0.2), n))]
        if kind == "tf":
            messages += [("/robot/tf", transform("odom", "base_footprint", shifted(n), n))]
        else:
            messages += [("/robot/pose", pose_message(shifted(n, 0, 1), n, kind))]
    config, topic = (Config(odom_frame="odom"), None) if kind == "tf" else (None, "robot/pose")
    found = sensors_of(tmp_path, messages, config, odometry=topic)
    assert [s.odom_T_body[:3, 3].tolist() for s in found] == [[1.5, 0, 1], [2.5, 0, 1]]
    assert [s.body_T_camera[0, 3] for s in found] == pytest.approx([0.2, 0.2])


def test_a_lone_odometry_topic_is_used_unless_declined_and_a_missing_mounting_is_named(
    tmp_path, caplog
):
    messages = [("/odom", pose_message(shifted(3), 1)), ("/image", grey(1, "model/link/sensor"))]
    assert sensors_of(tmp_path, messages, odometry="")[0].odom_T_body[0, 3] == 3
    assert "no transform leads from 'base_link' to 'model/link/sensor'" in caplog.text
    assert sensors_of(tmp_path, [], odometry="none")[0].odom_T_body is None
