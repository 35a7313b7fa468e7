"""Calibrations and poses as other programs write them."""

import cv2
import numpy as np
import pytest
from bags import ROS2, header, shifted
from support import SECOND, SMALL, picture

from loop_closure_bovw import BovwError, Camera
from loop_closure_bovw.inputs.calibration import read_rig
from loop_closure_bovw.inputs.camera_info import offset
from loop_closure_bovw.inputs.images import decode
from loop_closure_bovw.inputs.odometry import read_trajectory

CAMERA = Camera((320, 240), (300, 310, 160, 120), "plumb_bob", (-0.2, 0.1, 0.01, 0.02))
POINTS = np.array([[10.0, 20], [300, 200]])
SIZE = "image_width: 320\nimage_height: 240\n"
KALIBR = "{intrinsics: [%s, 310, 160, 120], resolution: [320, 240], distortion_model: radtan, distortion_coeffs: [-0.2, 0.1, 0.01, 0.02], %s}"  # noqa: E501
VINS = f"""%YAML:1.0
---
model_type: PINHOLE
{SIZE}distortion_parameters:
   k1: -0.2
   k2: 0.1
   p1: 1e-2
   p2: 0.02
projection_parameters:
   fx: 300
   fy: 310
   cx: 160
   cy: 120
"""


def matrix(name, values):
    rows, columns = np.shape(values)
    data = np.ravel(values).tolist()
    return f"{name}: !!opencv-matrix\n  rows: {rows}\n  cols: {columns}\n  dt: d\n  data: {data}\n"


def orb_slam(*prefixes):
    values = zip(
        ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"),
        CAMERA.intrinsics + CAMERA.distortion,
        strict=True,
    )
    lines = [f"{prefix}.{name}: {value}\n" for name, value in values for prefix in prefixes]
    return "%YAML:1.0\n# Camera intrinsics\nCamera.width: 320\nCamera.height: 240\n" + "".join(
        lines
    )


# Text, and whether it has a right camera 0.1 m away and the camera 1 m from the IMU.
CALIBRATIONS = {
    "kalibr": (
        f"cam0: {KALIBR % (300, f'T_cam_imu: {shifted(-1).tolist()}')}\n"
        f"cam1: {KALIBR % (300, f'T_cn_cnm1: {shifted(-0.1).tolist()}')}\n",
        True,
    ),
    "openvins": (
        f"%YAML:1.0\ncam0:\n  intrinsics: [300, 310, 160, 120]\n  resolution: [320, 240]\n"
        f"  distortion_model: radtan\n  distortion_coeffs: [-0.2, 0.1, 0.01, 0.02]\n"
        f"  T_imu_cam: {shifted(1).tolist()}\n"
        f"cam1: {KALIBR % (300, f'T_imu_cam: {shifted(1.1).tolist()}')}\n",
        True,
    ),
    "orb_slam_2": (orb_slam("Camera") + "Camera.bf: 30\n" + matrix("Tbc", shifted(1)), True),
    "orb_slam_2_rgbd": (orb_slam("Camera") + "Camera.bf: 30\nDepthMapFactor: 5000\n", False),
    "orb_slam_3": (
        orb_slam("Camera1", "Camera2")
        + matrix("Stereo.T_c1_c2", shifted(0.1))
        + matrix("IMU.T_b_c1", shifted(1)),
        True,
    ),
    "vins": (VINS, False),
    "vins_with_a_title": ("# Front camera\n" + VINS, False),
    "vins_fusion": (
        '%YAML:1.0\ncam0_calib: "cam.yaml"\ncam1_calib: "cam.yaml"\n'
        + matrix("body_T_cam0", shifted(1))
        + matrix("body_T_cam1", shifted(1.1)),
        True,
    ),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("name", CALIBRATIONS)
def test_calibrations_of_slam_systems(tmp_path, name, line_end):
    text, is_rig = CALIBRATIONS[name]
    (tmp_path / "cam.yaml").write_text(VINS)
    (tmp_path / "a.yaml").write_bytes(text.replace("\n", line_end).encode())
    rig = read_rig(tmp_path / "a.yaml")
    assert rig.camera.size == CAMERA.size
    assert rig.camera.rays(POINTS) == pytest.approx(CAMERA.rays(POINTS))
    assert (rig.right is not None, rig.body_T_camera is not None) == (is_rig, is_rig)
    if is_rig:
        assert offset(rig.camera, rig.right) == pytest.approx((0.1, 0, 0))
        assert rig.body_T_camera == pytest.approx(shifted(1))


@pytest.mark.parametrize("name", ["a.yaml", "a.xml"])
def test_a_calibration_that_opencv_wrote(tmp_path, name):
    file = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    values = 320, 240, CAMERA.matrix, np.array([CAMERA.distortion])
    keys = "image_width", "image_height", "camera_matrix", "distortion_coefficients"
    for key, value in zip(keys, values, strict=True):
        file.write(key, value)
    file.release()
    assert read_rig(tmp_path / name).camera == CAMERA


def test_the_topic_chooses_the_kalibr_camera(tmp_path):
    cameras = (f"cam{n}: {KALIBR % (300 + n, f'rostopic: /cam{n}/image')}\n" for n in range(2))
    (tmp_path / "a.yaml").write_text("".join(cameras))
    assert read_rig(tmp_path / "a.yaml", topic="/cam1/image/compressed").camera.intrinsics[0] == 301


@pytest.mark.parametrize("text", ["[image]\n\nwidth\n320\n", "a: 1\n", "%YAML:1.0\na: [1,\n", ""])
def test_another_format_gets_the_list_of_those_taken(tmp_path, text):
    (tmp_path / "ost.txt").write_text(text)
    with pytest.raises(BovwError, match=r"Taken are .* Kalibr .* ORB-SLAM and VINS"):
        read_rig(tmp_path / "ost.txt")


def test_an_unknown_lens_costs_only_the_calibration(tmp_path):
    (tmp_path / "a.yaml").write_text(VINS.replace("PINHOLE", "MEI"))
    rig = read_rig(tmp_path / "a.yaml")
    assert rig.camera is None and "'mei'" in rig.fault


@pytest.mark.parametrize(
    ("model", "given", "same_model", "same"),
    [
        ("plumb_bob", (0.1, 0, 0, 0, 0.2, 0, 0, 0), "plumb_bob", (0.1, 0, 0, 0, 0.2)),
        ("plumb_bob", (0.1, 0.2), "plumb_bob", (0.1, 0.2, 0, 0)),
        ("plumb_bob", (0.1,) * 8, "rational_polynomial", (0.1,) * 8),
        ("rational_polynomial", (0.1,) * 5, "rational_polynomial", (0.1,) * 5 + (0,) * 3),
        ("equidistant", (0.1, 0, 0, 0.2, 0), "equidistant", (0.1, 0, 0, 0.2)),
    ],
)
def test_padded_and_short_distortion_lists(model, given, same_model, same):
    basics = SMALL.size, SMALL.intrinsics
    assert Camera(*basics, model, given) == Camera(*basics, same_model, same)


STAMP = "1403636579763555584"
POSES = {
    "euroc": f"#timestamp, x, y, z, q_RS_w [], q_RS_x [], y, z\n{STAMP},1,2,3,0.8,0.6,0,0"
    + ",0" * 9,
    "tum_vi": f"#timestamp [ns],tx,ty,tz,qw,qx,qy,qz\n{STAMP},1,2,3,0.8,0.6,0,0",
    "vins": f"{STAMP},1,2,3,0.8,0.6,0,0,0,0,0,",
    "vins_loop": f"{STAMP},1,2,3,0.8,0.6,0,0,",
    "orb_slam_3": f"{STAMP}.000000 1 2 3 0.6 0 0 0.8",
    "openvins": "# timestamp(s) tx ty tz qx qy qz qw Pr11\n1403636579.763555584 1 2 3 0.6 0 0 0.8"
    + " 0" * 12,
    "any_order": f"qz,qy,qx,qw,z [m],y [m],x [m],time\n0,0,0.6,0.8,3,2,1,{STAMP}",
    "rostopic_echo": "%time,field.header.seq,field.header.stamp,field.header.frame_id,"
    + ",".join(f"field.pose.position.{axis}" for axis in "xyz")
    + "".join(f",field.pose.orientation.{axis}" for axis in "xyzw")
    + f"\n{int(STAMP) + 5000},7,{STAMP},odom,1,2,3,0.6,0,0,0.8",
    "tartan_air": "1 2 3 0.6 0 0 0.8",
}


@pytest.mark.parametrize("name", POSES)
def test_poses_of_data_sets_and_slam_systems(tmp_path, name):
    (tmp_path / "poses.txt").write_text(POSES[name])
    trajectory = read_trajectory(tmp_path / "poses.txt")
    assert trajectory.numbers[0] == pytest.approx((1, 2, 3, 0.6, 0, 0, 0.8))
    if name == "tartan_air":  # its x is where the camera looks, and its y is to the right
        assert trajectory.body_T_camera[:3, :3] == pytest.approx(np.eye(3)[:, [1, 2, 0]])
    else:
        assert trajectory.stamps == [int(STAMP)]


def test_quoted_decimal_commas_are_read_unless_they_could_be_thousands(tmp_path):
    (tmp_path / "poses.csv").write_text('"1,5","0,250",0,0,0,0,0,1\n')
    assert read_trajectory(tmp_path / "poses.csv").at(SECOND * 3 // 2)[0, 3] == 0.25
    (tmp_path / "poses.csv").write_text('1,"1,250",0,0,0,0,0,1\n')
    with pytest.raises(BovwError, match=r"line 1: '1,250' could be 1250 or 1\.250"):
        read_trajectory(tmp_path / "poses.csv")


def test_the_line_that_lacks_a_value_is_named_even_if_it_is_the_first(tmp_path):
    (tmp_path / "poses.csv").write_text("1,0,,0,0,0,0,1\n2,0,0,0,0,0,0,1\n3,0,0,0,0,0,0,1\n")
    with pytest.raises(BovwError, match="line 1: expected 8 values, found 7"):
        read_trajectory(tmp_path / "poses.csv")
    (tmp_path / "poses.csv").write_text("time,x,y,z,qx,qy,qz,qw\n")
    with pytest.raises(BovwError, match="holds no poses"):
        read_trajectory(tmp_path / "poses.csv")


def test_poses_of_another_format_get_the_list_of_those_taken(tmp_path):
    (tmp_path / "poses.txt").write_text("1 2 3 4\n")
    with pytest.raises(BovwError, match=r"4 values a row\. Taken are the poses of TUM"):
        read_trajectory(tmp_path / "poses.txt")


@pytest.mark.parametrize("padding", [0, 12])
def test_nv24_decodes_as_opencv_decodes_the_same_colours_in_nv12(padding):
    luma, *chroma = cv2.split(picture(0)[:60, :80].clip(16, 235))
    coarse = np.dstack(chroma)[::2, ::2]
    expected = cv2.cvtColor(np.vstack([luma, coarse.reshape(30, 80)]), cv2.COLOR_YUV2BGR_NV12)
    fine = coarse.repeat(2, 0).repeat(2, 1).reshape(60, 160)
    planes = (np.pad(p, ((0, 0), (0, n * padding))).ravel() for n, p in ((1, luma), (2, fine)))
    layout = 60, 80, "nv24", 0, 80 + padding, np.concatenate(list(planes))
    image = decode(ROS2.types["sensor_msgs/msg/Image"](header(), *layout))
    assert cv2.absdiff(image, expected).max() <= 1
