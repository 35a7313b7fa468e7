"""The figures that the README claims, less a frame or two for other processors and versions."""

import pytest
from support import DATA, needs_data

from loop_closure_bovw import Config, LoopDetector
from loop_closure_bovw.offline.evaluation import score
from loop_closure_bovw.offline.truth import Limits, read_truth
from loop_closure_bovw.recordings.opening import open_recording

RECALL = {"lip6_outdoor": 0.97, "kitti00_third": 0.96, "rtabmap_samples": 0.9, "gardens_day": 0.96}
RECALL |= {"gardens_night": 0.5, "alberta_dusk": 0.55, "euroc_v101": 0.94, "tum_rpy": 0.95}


@needs_data
@pytest.mark.parametrize("name", [*RECALL, "gardens_left_night", "corridor_one_way", "tum_cabinet"])
def test_a_real_sequence_has_no_false_loop_and_keeps_its_recall(name):
    detector, frames = LoopDetector(), open_recording(DATA / name, Config()).frames()
    loops = [detector.process(f.image, f.stamp_ns, f.sensors).loop for f in frames]
    claims = [(x.query.position, x.match.position, x.confidence) for x in loops if x]
    result = score(read_truth(DATA / name / "revisits.csv", Limits(), list), claims)
    assert result.false == []
    if name in RECALL:
        assert result.recall >= RECALL[name]
    if name == "lip6_outdoor":
        assert result.left_out <= 5  # loops to places just passed


@needs_data
def test_a_revisit_that_runs_past_the_end_of_the_map_matches_no_corridor_behind_it():
    folder, detector = DATA / "rtabmap_samples", LoopDetector()
    truth, loops = read_truth(folder / "revisits.csv", Limits(), list), []
    for frame in open_recording(folder, Config()).frames():
        if frame.position in (20, 40):
            detector.new_session()
        if frame.position // 10 not in (1, 3):
            loops.append(
                detector.process(frame.image, frame.stamp_ns, position=frame.position).loop
            )
    verdicts = [truth.judge(x.query.position, x.match.position) for x in loops if x]
    assert verdicts.count(False) == 0 < verdicts.count(True) - 12
