"""Folders as people download and name them."""

import cv2
import numpy as np
import pytest
from bags import shifted
from support import SECOND, picture, write_images

from loop_closure_bovw import BovwError, Config
from loop_closure_bovw.config.files import load_config, params_text
from loop_closure_bovw.recordings.opening import open_recording

SHADES = [np.full((8, 8, 3), 20 * n, np.uint8) for n in range(3)]
DEPTHS = [np.full((8, 8), 2000, np.uint16)] * 3
SENSOR = """resolution: [8, 8]
intrinsics: [9, 9, 4, 4]
distortion_model: radial-tangential
distortion_coefficients: [0, 0, 0, 0]
"""


def frames(path, config=None, **options):
    recording = open_recording(path, config or Config(), **options)
    return list(recording.frames(recording.depth_units_per_metre))


def shades(path):
    return [round(frame.image.mean() / 20) for frame in frames(path)]


@pytest.mark.parametrize(
    "names",
    [
        ("100.25.png", "100.5.png", "101.png"),
        ("cam_99.9.png", "cam_100.05.png", "cam_100.1.png"),
        ("2024.1.9.png", "2024.1.10.png", "2024.2.1.png"),
        ("frame.2.png", "frame.10.png", "frame.11.jfif"),
    ],
)
def test_images_named_by_stamp_or_date_come_in_order(tmp_path, names):
    for name, image in zip(names, SHADES, strict=True):
        (tmp_path / name).write_bytes(cv2.imencode(".png", image)[1].tobytes())
    assert shades(tmp_path) == [0, 1, 2]


def test_images_of_a_format_that_is_not_read_are_mentioned(tmp_path, caplog):
    (write_images(tmp_path, SHADES) / "003.HEIC").touch()
    assert shades(tmp_path) == [0, 1, 2]
    assert "such as 003.HEIC" in caplog.text


@pytest.mark.parametrize("name", ["frame-{}.depth.png", "d{}.png"])
def test_depth_maps_among_the_photos_are_left_out(tmp_path, caplog, name):
    write_images(write_images(tmp_path, SHADES, "frame-{}.color.png"), DEPTHS, name)
    assert shades(tmp_path) == [0, 1, 2]
    assert "3 depth maps" in caplog.text


@pytest.mark.parametrize("name", ["{{}}_{}.png", "{}-{{}}.png"])
def test_right_images_are_left_out_only_where_all_images_are_pairs(tmp_path, caplog, name):
    write_images(tmp_path, SHADES, name.format("Left"))
    write_images(tmp_path, SHADES[::-1], name.format("Right"))
    assert shades(tmp_path) == [0, 1, 2]
    assert "3 right images" in caplog.text
    write_images(tmp_path, SHADES, name.format("ahead"))
    assert len(shades(tmp_path)) == 9


def test_the_one_folder_of_images_is_found_at_any_depth(tmp_path):
    write_images(tmp_path / "set/P001/image_left", SHADES)
    write_images(tmp_path / "set/P001/image_right", SHADES[::-1])
    write_images(tmp_path / "set/P001/depth_left", DEPTHS)
    (tmp_path / "set/P001/up").symlink_to(tmp_path)
    assert shades(tmp_path) == [0, 1, 2]
    write_images(tmp_path / "set/P002/image_left", SHADES)
    with pytest.raises(
        BovwError, match=r"2 folders of images; name one, such as .*P001/image_left"
    ):
        shades(tmp_path)


def test_kitti_raw_brings_its_stamps_and_the_days_calibration(tmp_path):
    drive = tmp_path / "2011_09_26/drive_0001_sync"
    for camera in (0, 1):
        write_images(drive / f"image_0{camera}/data", [picture(camera)] * 2, "{:010d}.png")
    stamps = "2011-09-26 13:02:25.967790592\n2011-09-26 13:02:26.071049472\n"
    (drive / "image_00/timestamps.txt").write_text(stamps)
    lines = (f"P_rect_0{n}: 700 0 170 {-378 * n} 0 700 128 0 0 0 1 0\n" for n in (0, 1))
    (drive.parent / "calib_cam_to_cam.txt").write_text(
        "calib_time: 09-Jan 13:57\n" + "".join(lines)
    )
    frame = frames(tmp_path)[1]
    assert frame.stamp_ns == 1317042146071049472
    assert frame.sensors.right_calibration.rig_T_camera[3] == pytest.approx(0.54)
    assert (frame.sensors.right == picture(1)).all()


def test_euroc_t_bs_is_the_mounting_unless_one_is_set(tmp_path):
    camera = write_images(tmp_path / "mav0/cam0/data", SHADES).parent
    (camera / "data.csv").write_text(f"#timestamp [ns],filename\n{SECOND},000.png\n")
    (camera / "sensor.yaml").write_text(f"{SENSOR}T_BS: {{data: {shifted(1).ravel().tolist()}}}\n")
    assert frames(tmp_path)[0].sensors.body_T_camera[0, 3] == 1
    (frame,) = frames(tmp_path, Config(camera_mounting="0 0 0 0 0 0 1"))
    assert frame.sensors.body_T_camera[0, 3] == 0


@pytest.fixture
def tum(tmp_path):
    for name, images in (("rgb", SHADES), ("depth", DEPTHS)):
        write_images(tmp_path / "tum" / name, images)
        listing = "".join(f"{n / 60} {name}/00{n}.png\n" for n in range(3))
        (tmp_path / f"tum/{name}.txt").write_text(listing)
    (tmp_path / "tum/camera.yaml").write_text(SENSOR)
    return tmp_path / "tum"


def test_set_decides_a_tum_folders_depth_scale_but_a_listed_default_does_not(tmp_path, tum):
    def metres(config):
        return frames(tum, config)[0].sensors.depth[0, 0]

    file = tmp_path / "params.yaml"
    file.write_text("depth_units_per_metre: 1000.0\n")
    assert metres(load_config(file)) == pytest.approx(0.4)
    config = load_config(file, ["depth_units_per_metre=1000"])
    file.write_text(params_text(config))
    assert metres(config) == metres(load_config(file)) == 2


def test_a_missing_or_bad_extra_file_costs_only_the_pose(tum):
    (tum / "depth/001.png").unlink()
    found = frames(tum)
    assert [frame.sensors.depth is None for frame in found] == [False, True, False]
    assert found[1].image.any() and "001.png" in found[1].sensors.fault
    (tum / "camera.yaml").write_text("not: a calibration")
    assert ["not usable" in frame.sensors.fault for frame in frames(tum)] == [True] * 3


def test_poses_without_stamps_must_be_as_many_as_the_frames(tmp_path, tum):
    (tmp_path / "poses.txt").write_text("0 0 0 0 0 0 1\n" * 6)
    with pytest.raises(BovwError, match=r"it has 6, and .* has 3 frames"):
        frames(tum, odometry=str(tmp_path / "poses.txt"))
