import shutil
import sqlite3
import struct
from contextlib import closing, suppress

import numpy as np
import pytest
import zstandard
from bags import ROS1, ROS2, camera_info, compressed, header, raw, shifted, transform, write_bag
from rosbags import rosbag1
from support import SECOND, SMALL

from loop_closure_bovw import BovwError, Config
from loop_closure_bovw.recordings.bag_files import message_types
from loop_closure_bovw.recordings.opening import open_recording

IMAGES = list(np.random.default_rng(0).integers(256, size=(20, 160, 160, 3), dtype=np.uint8))
KINDS = [
    *(("SQLITE3", packing) for packing in (None, "FILE", "MESSAGE")),
    *(("MCAP", packing) for packing in (None, "STORAGE", "FILE")),
    *(("ROS1", packing) for packing in (None, "BZ2", "LZ4")),
]


def image_bag(path, storage="SQLITE3", compression=None, numbers=range(20)):
    store = ROS1 if storage == "ROS1" else ROS2
    messages = [("/cam/image", raw(IMAGES[n], seconds=5 + n, store=store)) for n in numbers]
    return write_bag(path.with_suffix(".bag" * (store is ROS1)), messages, storage, compression)


def storage_file(bag):
    return bag if bag.is_file() else next(bag.glob(f"{bag.name}*"))


def frames(path, **options):
    return list(open_recording(path, Config(), **options).frames())


def check_frames(found):
    assert [frame.stamp_ns for frame in found] == [(5 + n) * SECOND for n in range(len(found))]
    assert all((frame.image == IMAGES[frame.position]).all() for frame in found)
    return len(found)


@pytest.mark.parametrize(("storage", "compression"), KINDS)
def test_every_kind_of_bag_reads_as_a_folder_and_as_a_bare_file(tmp_path, storage, compression):
    bag = image_bag(tmp_path / "bag", storage, compression)
    assert check_frames(frames(bag)) == 20
    assert check_frames(frames(storage_file(bag).rename(tmp_path / storage_file(bag).name))) == 20


def test_a_split_bag_needs_no_metadata_and_no_type_definitions(tmp_path, caplog):
    (tmp_path / "split").mkdir()
    for part, numbers in ((2, range(8)), (10, range(8, 20))):
        file = storage_file(image_bag(tmp_path / f"part{part}", numbers=numbers))
        with closing(sqlite3.connect(file)) as db, db:
            db.execute("DELETE FROM message_definitions")
        shutil.move(file, tmp_path / f"split/run_{part}.db3")
    assert check_frames(frames(tmp_path / "split")) == 20
    assert "lacks its part run_3" in caplog.text


@pytest.mark.parametrize(("storage", "compression"), [k for k in KINDS if k[1] != "MESSAGE"])
def test_a_bag_that_was_cut_off_is_read_as_far_as_it_goes(tmp_path, caplog, storage, compression):
    file = storage_file(image_bag(tmp_path / "bag", storage, compression))
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    assert 8 <= check_frames(frames(file)) <= 12
    assert "cut off" in caplog.text


@pytest.mark.parametrize(("storage", "compression"), KINDS)
def test_a_damaged_bag_gives_its_whole_frames_or_is_refused(tmp_path, storage, compression):
    file = storage_file(image_bag(tmp_path / "bag", storage, compression, range(4)))
    whole, rng, intact = np.fromfile(file, np.uint8), np.random.default_rng(0), []
    for _ in range(15):
        data = whole.copy()
        data[rng.integers(-600, 600, 2)] = rng.integers(256, size=2)
        data.tofile(file)
        with suppress(BovwError):
            found = frames(file)
            assert len(found) <= 4
            intact.append(sum(np.array_equal(f.image, IMAGES[f.position]) for f in found))
    # Damage at the ends, where the headers and the index lie, mostly leaves the frames between.
    assert sum(count >= 2 for count in intact) >= (5 if compression == "FILE" else 8)


@pytest.mark.parametrize("part", [1.0, 0.5])
def test_the_unpacked_copy_that_playing_leaves_is_not_read_again(tmp_path, part):
    packed = storage_file(image_bag(tmp_path / "bag", "MCAP", "FILE"))
    with zstandard.open(packed, "rb") as file:
        plain = file.read()
    packed.with_suffix("").write_bytes(plain[: int(part * len(plain))])
    assert check_frames(frames(tmp_path / "bag")) == 20


def test_an_mcap_file_of_ros_1_messages_is_read(tmp_path, caplog):
    def sized(data):
        return struct.pack("<I", len(data)) + data

    schema = b"\1\0" + sized(b"sensor_msgs/Image") + sized(b"ros1msg") + sized(b"")
    channel = b"\1\0\1\0" + sized(b"/image") + sized(b"ros1") + sized(b"")
    records = [(1, sized(b"ros1") + sized(b"")), (3, schema), (4, channel)]
    for n in range(3):
        message = raw(IMAGES[n], seconds=5 + n, store=ROS1)
        records.append((5, b"\1\0" + bytes(20) + ROS1.serialize_ros1(message, message.__msgtype__)))
    records += [(15, bytes(4)), (2, bytes(20))]
    body = b"".join(struct.pack("<BQ", code, len(data)) + data for code, data in records)
    (tmp_path / "a.mcap").write_bytes(body.join([b"\x89MCAP0\r\n"] * 2))
    assert (check_frames(frames(tmp_path / "a.mcap")), caplog.text) == (3, "")


def test_a_ros_1_bag_brings_its_transforms(tmp_path):
    store = message_types(ros1=True)
    link = transform("base_link", "camera", shifted(2)).transforms[0]
    link.header = header(0, "base_link", ROS1)
    links = store.types["tf2_msgs/msg/TFMessage"]([link])
    with rosbag1.Writer(tmp_path / "a.bag") as writer:
        for topic, message in (("/tf_static", links), ("/image", raw(IMAGES[0], store=ROS1))):
            kind = message.__msgtype__
            connection = writer.add_connection(topic, kind, typestore=store)
            writer.write(connection, 1, store.serialize_ros1(message, kind))
    assert frames(tmp_path / "a.bag")[0].sensors.body_T_camera[0, 3] == 2


def test_among_several_cameras_the_options_are_ready_to_paste(tmp_path):
    messages = [("/front/image", raw(IMAGES[0])), ("/rear/image/compressed", compressed(IMAGES[1]))]
    bag = write_bag(tmp_path / "bag", messages)
    with pytest.raises(BovwError, match="--topic /front/image  --topic /rear/image/compressed"):
        frames(bag)
    assert (frames(bag, topic="rear/image")[0].image == IMAGES[1]).all()


def test_a_bag_without_images_is_refused(tmp_path):
    with pytest.raises(BovwError, match="has no Image or CompressedImage"):
        frames(write_bag(tmp_path / "bag", [("/camera_info", camera_info(SMALL))]))


def test_calibration_and_the_nearest_depth_are_found(tmp_path):
    messages = [("/camera/color/camera_info", camera_info(SMALL))]
    for n, late in enumerate((0.01, 0.3, -0.01), 1):
        depth = raw(np.full((4, 4), n, np.uint16), "16UC1", n + late)
        messages += [("/camera/color/image_raw", raw(IMAGES[0], seconds=n))]
        messages += [("/camera/aligned_depth_to_color/image_raw", depth)]
    sensors = [frame.sensors for frame in frames(write_bag(tmp_path / "bag", messages))]
    assert [None if s.depth is None else s.depth[0, 0] for s in sensors] == [1, None, 3]
    assert sensors[0].calibration.intrinsics == SMALL.intrinsics


def test_a_stereo_pair_is_found_with_its_baseline(tmp_path):
    messages = []
    for n, side in enumerate(("left", "right")):
        messages += [(f"/{side}/camera_info", camera_info(SMALL, baseline=0.2 * n))]
        messages += [(f"/{side}/image_rect", raw(IMAGES[n]))]
    (frame,) = frames(write_bag(tmp_path / "bag", messages))
    assert (frame.sensors.right == IMAGES[1]).all()
    assert frame.sensors.right_calibration.rig_T_camera[3] == pytest.approx(0.2)
