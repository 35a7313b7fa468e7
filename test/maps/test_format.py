"""What a map holds comes back, also from a map of the first release."""

import shutil
from dataclasses import fields, replace
from pathlib import Path

import cv2
import numpy as np
from map_support import names
from support import SECOND, SMALL, bovw, picture

from loop_closure_bovw import Config, LoopDetector, Sensors
from loop_closure_bovw.maps import format as fmt
from loop_closure_bovw.maps.keyframe import Frame, Keyframe
from loop_closure_bovw.maps.reader import read_map

FIXTURES = Path(__file__).parent / "format_1"
KEYFRAMES = [(0, 0), (0, 5), (0, 8), (1, 0)]  # session and frame


def test_a_map_of_format_1_opens_whole_recognises_and_grows(tmp_path):
    path = Path(shutil.copy(FIXTURES / "street.map", tmp_path))
    with LoopDetector(Config(map_file=str(path), max_features=400, use_colour=True)) as detector:
        keyframes = list(detector.store.map.keyframes.values())
        assert [(k.frame.session, k.frame.position) for k in keyframes] == KEYFRAMES
        first = keyframes[0]
        assert (first.frame.frame_id, first.calibration.focal) == ("camera", 240)
        held = first.ranges, first.colour, first.odom_T_body, first.body_T_camera
        assert all(part is not None for part in held)
        assert detector.store.map.links[first.id]
        loop = detector.process(cv2.imread(str(FIXTURES / "revisit.jpg")), SECOND).loop
        assert (loop.query.session, loop.match.id) == (2, 0)
    with read_map(path) as file:
        assert file.sessions == [0, 1, 2]


def test_reading_a_map_of_format_1_never_changes_it(tmp_path):
    path = Path(shutil.copy(FIXTURES / "street.map", tmp_path))
    with LoopDetector(Config(map_file=str(path), max_features=400, localise_only=True)) as detector:
        assert detector.process(cv2.imread(str(FIXTURES / "revisit.jpg")), SECOND).loop
    assert "format                  1" in bovw("map", "info", path).stdout
    assert path.read_bytes() == (FIXTURES / "street.map").read_bytes()
    assert names(tmp_path) == ["street.map"]


def test_the_format_has_a_column_for_every_attribute_of_a_keyframe():
    assert {field.name for field in fields(Frame)} == fmt.FRAME.keys()
    attributes = {field.name for field in fields(Keyframe)}
    assert attributes == {"frame", "features", *fmt.KEYFRAME, *fmt.RANGES}


def test_interleaved_robots_come_back_in_their_order_with_all_they_stored(tmp_path):
    config = Config(map_file=str(tmp_path / "a.map"), use_colour=True)
    with LoopDetector(config) as detector:
        for number, robot in enumerate(["b", "ä\0", "b", "", "ä\0", "b"]):
            turned = cv2.Rodrigues(np.array([0, 0, 0.1 * number]))[0]
            odometry = np.block([[turned, np.full((3, 1), 99 * (number == 5))], [np.eye(4)[3]]])
            sensors = Sensors(SMALL, odom_T_body=odometry)
            detector.process(picture(number)[:240, :320], number * SECOND, sensors, robot=robot)
        first, *_, last = detector.store.map.keyframes.values()
        assert last.stretch == 1 and last.turned > 0
        again = detector.store.map.described(last.id)
        again = replace(again, frame=replace(last.frame, id=9))
        detector.store.add(again, {}, replace(first, range_fault="no depth"))
        detector.store.record(notes={"model": "small", "gone": "soon"})
        detector.store.record(notes={"gone": None})
        detector.save_copy(tmp_path / "copy.map")
    for name in ("a.map", "copy.map"):
        store = LoopDetector(replace(config, map_file=str(tmp_path / name))).store
        assert store.records.notes == {"model": "small"}
        assert list(store.map.keyframes) == list(detector.store.map.keyframes)
        for number, keyframe in store.map.keyframes.items():
            expected = detector.store.map.keyframes[number]
            for attribute in ("frame", *fmt.KEYFRAME, *fmt.RANGES):
                np.testing.assert_equal(getattr(keyframe, attribute), getattr(expected, attribute))
        store.close()
    merged = bovw("map", "merge", tmp_path / "a.map", "--out", tmp_path / "merged.map")
    assert merged.stderr.count("was session") == 3
