"""A map written by the first release. Every later release must open it, whole."""

import shutil
from pathlib import Path

import cv2
from support import SECOND

from loop_closure_bovw import Config, LoopDetector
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
