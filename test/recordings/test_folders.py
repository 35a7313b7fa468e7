import cv2
import numpy as np
import pytest
from bags import camera_info
from support import DATA, SECOND, SMALL, needs_data, picture, write_images

from loop_closure_bovw import BovwError, Config
from loop_closure_bovw.inputs.calibration import read_rig
from loop_closure_bovw.inputs.camera_info import from_camera_info
from loop_closure_bovw.inputs.odometry import read_trajectory
from loop_closure_bovw.recordings.opening import open_recording

CALIBRATION = """image_width: 340
image_height: 256
camera_matrix: {rows: 3, cols: 3, data: [300, 0, 170, 0, 300, 128, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {data: [-0.1, 0, 0, 0, 0]}
projection_matrix: {data: [280, 0, 171, 0, 0, 280, 128, 0, 0, 0, 1, 0]}
"""


def frames(path, **options):
    recording = open_recording(path, Config(), **options)
    return list(recording.frames(recording.depth_units_per_metre))


def test_images_come_in_natural_order_without_stray_files(tmp_path):
    for shade, name in enumerate(("img1.PNG", "IMG2.png", "img10.Bmp")):
        cv2.imwrite(str(tmp_path / name), np.full((8, 8), shade, np.uint8))
    for name in ("notes.txt", "._img1.png", "img11.png"):
        (tmp_path / name).write_text("stray")
    *good, broken = frames(tmp_path)
    assert [frame.image[0, 0] for frame in good] == [0, 1, 2]
    assert "img11.png" in str(broken.image)


def test_a_tum_folder_brings_exact_stamps_calibration_and_depth_in_metres(tmp_path):
    write_images(tmp_path / "rgb", [picture(0)])
    write_images(tmp_path / "depth", [np.full((4, 4), 10000, np.uint16)])
    (tmp_path / "rgb.txt").write_text("# colour\n1305031102.175304123 rgb/000.png checked\n")
    (tmp_path / "depth.txt").write_text("1305031102.18 depth/000.png\n")
    (tmp_path / "camera.yaml").write_text(CALIBRATION)
    (tmp_path / "groundtruth.txt").write_text("1305031102.175304123 1 2 3 0 0 0 1\n")
    (frame,) = frames(tmp_path)
    assert frame.stamp_ns == 1305031102175304123
    assert (frame.sensors.depth[0, 0], frame.sensors.calibration.focal) == (2, 300)
    assert frame.sensors.odom_T_body is None


def test_a_kitti_folder_brings_stereo_and_takes_a_pose_per_frame(tmp_path):
    for camera in (0, 1):
        write_images(tmp_path / f"image_{camera}", [picture(camera)] * 2)
    (tmp_path / "times.txt").write_text("0.000000e+00\n1.037359e-01\n")
    lines = (f"P{n}: 700 0 170 {-378 * n} 0 700 128 0 0 0 1 0\n" for n in (0, 1))
    (tmp_path / "calib.txt").write_text("".join(lines))
    (tmp_path / "poses.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 0 0 1 0 0 0 0 1 0.9\n")
    frame = frames(tmp_path, odometry=str(tmp_path / "poses.txt"))[1]
    assert (frame.stamp_ns, frame.sensors.odom_T_body[2, 3]) == (103735900, 0.9)
    assert frame.sensors.right_calibration.rig_T_camera[3] == pytest.approx(0.54)
    assert (frame.sensors.right == picture(1)).all()


@needs_data
def test_a_euroc_folder_brings_both_cameras():
    sensors = next(open_recording(DATA / "euroc_v101", Config()).frames()).sensors
    left, right = (
        np.reshape(c.rig_T_camera, (4, 4)) for c in (sensors.calibration, sensors.right_calibration)
    )
    assert np.linalg.norm((left - right)[:3, 3]) == pytest.approx(0.11, abs=0.005)
    assert sensors.right.shape == (480, 752)


def test_a_video_is_stamped_by_its_frame_rate(tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 4, (340, 256))
    for n in range(3):
        video.write(picture(n))
    video.release()
    found = frames(tmp_path / "a.avi")
    assert [frame.stamp_ns for frame in found] == [0, SECOND // 4, SECOND // 2]
    assert cv2.absdiff(found[2].image, picture(2)).mean() < 8


def test_odometry_is_interpolated_but_not_extrapolated(tmp_path):
    (tmp_path / "poses.txt").write_text("1 0 0 0 0 0 0 1\n2 4 0 0 0 0 0.70710678 0.70710678\n")
    way = read_trajectory(tmp_path / "poses.txt")
    assert way.at(SECOND * 3 // 2)[0] == pytest.approx((0.5**0.5, -(0.5**0.5), 0, 2))
    assert way.at(3 * SECOND) is None


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy run\r\n\r\nt,x,y,z,qx,qy,qz,qw\r\n1.5,2,0,0,0,0,0,1\r\n,,,,,,,\r\n",
        "1,5;2;0;0;0;0;0;1",
        '"1.5"\t2\t0\t0\t0\t0\t0\t1 \r',
    ],
)
def test_a_table_reads_as_people_save_it(tmp_path, text):
    (tmp_path / "poses.csv").write_bytes(text.encode())
    assert read_trajectory(tmp_path / "poses.csv").at(SECOND * 3 // 2)[0, 3] == 2


def test_a_faulty_table_is_refused_by_line(tmp_path):
    (tmp_path / "poses.txt").write_text("1 0 0 0 0 0 0 1\n\n2 0 zero 0 0 0 0 1\n")
    with pytest.raises(BovwError, match=r"poses\.txt, line 3: 'zero' is not a number"):
        read_trajectory(tmp_path / "poses.txt")


@pytest.mark.parametrize("value", ["NaN", "#REF!", "n/a", "x1"])
def test_a_faulty_first_row_does_not_pass_for_a_title(tmp_path, value):
    (tmp_path / "poses.txt").write_text(f"Run 3\n{value} 0 0 0 0 0 0 1\n2 0 0 0 0 0 0 1\n")
    with pytest.raises(BovwError, match="line 2"):
        read_trajectory(tmp_path / "poses.txt")


def test_rectified_images_use_the_projection_matrix(tmp_path):
    (tmp_path / "camera.yaml").write_text(CALIBRATION)
    camera = read_rig(tmp_path / "camera.yaml", rectified=True).camera
    assert (camera.intrinsics, camera.distortion) == ((280, 280, 171, 128), ())


def test_binning_and_a_region_of_interest_move_the_intrinsics():
    info = camera_info(SMALL)
    info.binning_x = info.binning_y = 2
    info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height = 60, 20, 200, 200
    camera = from_camera_info(info, rectified=False)
    assert (camera.size, camera.intrinsics) == ((100, 100), (120, 120, 49.5, 49.5))


def test_an_all_zero_camera_info_means_uncalibrated():
    info = camera_info(SMALL)
    info.k, info.p = np.zeros(9), np.zeros(12)
    assert from_camera_info(info, rectified=False) is None
