"""Live correction and localisation, on rendered drives."""

import filecmp
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from drives import LAP, TRUTH, driven, mapped
from graphs import ELSEWHERE
from support import ROOT, SECOND, needs_data

from loop_closure_bovw import BovwError, Config, LoopDetector
from loop_closure_bovw.geometry.pose import from_numbers, inverse, step_between
from loop_closure_bovw.graph import corrector, recorder
from loop_closure_bovw.graph.graph import Graph
from loop_closure_bovw.maps.reader import read_map
from loop_closure_bovw.offline.rendering import drive

SECOND_DRIVE = range(LAP + 20, LAP + 40)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    mapped(path := tmp_path_factory.mktemp("map") / "street.map")
    return path


@pytest.fixture
def street_map(original, tmp_path):
    return shutil.copy(original, tmp_path)


def elsewhere(frames):
    return ELSEWHERE @ drive.drifted(list(TRUTH[frames]))


def stored(path):
    with read_map(path) as file:
        return Graph.of(file.records)


def test_drift_is_corrected_live_and_the_same_however_slow_the_solver_is(monkeypatch, tmp_path):
    frames, way = range(LAP + 15), drive.drifted(list(TRUTH[: LAP + 15]))
    run = driven(frames, way, map_file=str(tmp_path / "a.map"))
    first = next(n for n, outcome in enumerate(run.outcomes) if outcome.loop)
    for fix in run.fixes[:first]:
        assert fix.map_T_odom == pytest.approx(np.eye(4), abs=1e-9)
    assert run.errors[first - 1] > 1 and run.errors[-10:].max() < 0.25
    graph = stored(tmp_path / "a.map")
    assert graph.solved and graph.used.sum() > 10
    assert np.abs(graph.poses - TRUTH[graph.vertices["position"]]).max() < 0.4

    solve = corrector.solve
    monkeypatch.setattr(corrector, "solve", lambda *a, **k: time.sleep(0.05) or solve(*a, **k))
    assert driven(frames, way).errors.tolist() == run.errors.tolist()


@pytest.mark.parametrize("only", [False, True], ids=["mapping", "localise_only"])
def test_a_robot_finds_itself_in_a_saved_map_with_an_honest_covariance(street_map, original, only):
    run = driven(SECOND_DRIVE, elsewhere(SECOND_DRIVE), map_file=street_map, localise_only=only)
    metric = [n for n, o in enumerate(run.outcomes) if o.loop and o.loop.pose.kind == "metric"]
    assert [bool(fix) for fix in run.fixes] == [n >= metric[1] for n in range(len(run.fixes))]
    assert "two metric loops" in run.lost[0] and not run.lost[-1]
    assert np.nanmax(run.errors) < 0.1
    for fix, frame in list(zip(run.fixes, SECOND_DRIVE, strict=True))[metric[1] :]:
        error = step_between(fix.map_T_body, TRUTH[frame])
        assert error @ np.linalg.solve(fix.covariance, error) < 12.6
        assert fix.covariance[0, 0] < 0.3**2
    assert filecmp.cmp(original, street_map, shallow=False) == only


def test_at_30_hz_a_solve_takes_effect_four_frames_after_its_loop(street_map):
    frames = [LAP + 7] * 20
    run = driven(frames, [ELSEWHERE] * 20, period=SECOND // 30, map_file=street_map)
    queries = run.graph.graph.loops["query"]
    second_loop = queries[queries >= run.outcomes[0].frame.id][1] % 10**9
    assert second_loop <= 10
    assert [bool(fix) for fix in run.fixes] == [n >= second_loop + 4 for n in range(20)]


def test_a_motion_that_does_not_fit_the_odometry_is_warned_of(caplog):
    z_ahead = inverse(drive.BODY_T_CAMERA) @ drive.drifted(list(TRUTH[: LAP + 25]))
    driven(range(LAP + 25), z_ahead, motion="planar")
    assert caplog.text.count("that the motion is planar") == 1


def test_a_wrong_mounting_gives_no_pose_even_where_one_loop_cannot_show_it(street_map):
    frames, askew = [*SECOND_DRIVE[:8], *[SECOND_DRIVE[7]] * 4], from_numbers([0, 0, 0, 0, 0, 1, 1])
    way = [*TRUTH[frames[:8]] @ askew, *[ELSEWHERE] * 4]  # reset and parked: no step to compare
    run = driven(frames, way, map_file=street_map, localise_only=True)
    assert not run.outcomes[-1].loop.pose.mounting_is_doubtful
    assert not any(run.fixes) and "mounting" in run.lost[-1]


def test_a_parked_robot_is_localised_and_adds_few_loops(street_map):
    run = driven([LAP + 7] * 30, [ELSEWHERE] * 30, map_file=street_map, localise_only=True)
    assert run.errors[4:].max() < 0.1
    assert len(run.graph.graph.loops) < 15


def test_in_a_map_of_another_place_a_robot_stays_lost_even_when_it_closes_its_own_loops(street_map):
    frames = range(LAP + 8)
    run = driven(frames, elsewhere(frames), seed=1, map_file=street_map)
    assert any(outcome.loop for outcome in run.outcomes) and not any(run.fixes)


@pytest.mark.parametrize("only", [False, True], ids=["mapping", "localise_only"])
def test_a_robot_that_is_carried_away_says_so_and_recovers(street_map, only):
    frames = [*range(LAP + 5, LAP + 15), *range(LAP + 30, LAP + 45)]
    way = elsewhere(range(LAP + 5, LAP + 15))
    way = [*way, *(way[-1] @ inverse(TRUTH[LAP + 30]) @ TRUTH[frames[10:]])]
    run = driven(frames, way, map_file=street_map, localise_only=only)
    assert run.errors[9] < 0.1 and run.errors[10] > 5 and run.errors[-5:].max() < 0.1
    assert corrector.IN_DOUBT in run.lost
    assert np.sum(run.errors > 0.5) <= 5
    for outcome, fix, error in zip(run.outcomes, run.fixes, run.errors, strict=True):
        if error > 0.5 and outcome.loop and outcome.loop.pose.kind == "metric":
            assert np.trace(fix.covariance[:3, :3]) > (error / 2) ** 2


def test_after_a_reset_out_of_sight_a_robot_is_lost_until_it_comes_to_a_known_place():
    later = range(35, LAP + 12)
    run = driven([*range(22), *later], [*TRUTH[:22], *ELSEWHERE @ TRUTH[later]])
    assert run.errors[:22].max() < 1e-6 and not any(run.fixes[22:27])
    assert run.errors[-5:].max() < 0.1 and np.nanmax(run.errors) < 0.5


@pytest.mark.parametrize("later", [range(10, 18), [10] * 8], ids=["driving", "parked"])
def test_after_a_reset_a_robot_finds_itself_by_the_view_that_it_still_has(later):
    run = driven([*range(10), *later], [*TRUTH[:10], *ELSEWHERE @ TRUTH[later]])
    assert run.lost[10] and run.errors[11:].max() < 0.1
    assert not any(outcome.loop for outcome in run.outcomes)


def test_a_session_that_is_not_joined_gives_no_pose_and_says_why(tmp_path):
    mapped(path := tmp_path / "a.map", range(10))
    mapped(path, range(22, 38), ELSEWHERE)
    frames = range(LAP + 26, LAP + 34)
    run = driven(frames, elsewhere(frames), map_file=str(path), localise_only=True)
    assert not any(run.fixes) and "only session 1" in run.lost[-1]


def test_a_map_made_without_gtsam_keeps_its_loops_for_later(tmp_path):
    code = f"""
import sys
from drives import *
way = drive.drifted(list(TRUTH[:LAP + 10]))
driven(range(LAP + 10), way, correct_drift=False, map_file={str(tmp_path / "a.map")!r})
assert "gtsam" not in sys.modules
sys.modules["gtsam"] = None
driven([], [])
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT / "test", capture_output=True, text=True
    )
    assert "BovwError: the pose graph needs GTSAM" in done.stderr
    frames = range(LAP + 40, LAP + 48)
    run = driven(frames, elsewhere(frames), map_file=str(tmp_path / "a.map"), localise_only=True)
    assert run.errors[-4:].max() < 0.4


def test_a_map_without_poses_cannot_localise_and_says_so(tmp_path):
    driven(range(5), [None] * 5, map_file=str(tmp_path / "a.map"))
    with pytest.raises(BovwError, match=r"no keyframe .* has a pose"):
        driven([], [], map_file=str(tmp_path / "a.map"), localise_only=True)


def test_a_map_of_format_1_has_a_graph_from_its_odometry():
    path = ROOT / "test/maps/format_1/street.map"
    config = Config(map_file=str(path), max_features=400, localise_only=True)
    with LoopDetector(config) as detector:
        graph, keyframes = corrector.DriftCorrector(detector).graph, detector.store.map.keyframes
    for vertex in graph.vertices[graph.sessions == 0]:
        assert vertex["held"]
        assert vertex["map_T_body"] == pytest.approx(keyframes[vertex["id"]].odom_T_body)


@pytest.mark.parametrize("only", [False, True], ids=["mapping", "localise_only"])
def test_a_robot_on_patrol_does_not_fill_the_graph(street_map, monkeypatch, only):
    monkeypatch.setattr(recorder, "PASSING_LOOPS", 10)
    there_and_back = [*range(LAP + 5, LAP + 11), *range(LAP + 11, LAP + 5, -1)]
    run = driven(
        frames := there_and_back * 6,
        ELSEWHERE @ TRUTH[frames],
        map_file=street_map,
        localise_only=only,
    )
    graph = run.graph.graph
    assert sum(bool(outcome.loop) for outcome in run.outcomes) > 65 and run.errors[4:].max() < 0.1
    assert np.count_nonzero(graph.sessions[graph.ends[1]] == 1) <= (11 if only else 30)


def test_vertices_of_forgotten_keyframes_go(monkeypatch):
    monkeypatch.setattr(recorder, "SWEEP_KEYFRAMES", 4)
    run = driven(range(40), TRUTH[:40], memory_limit_megabytes=1, max_keyframe_overlap=0.95)
    assert sum(outcome.stored for outcome in run.outcomes) > 35
    assert len(run.graph.graph.vertices) < 22 and run.errors.max() < 1e-6


@needs_data
def test_on_real_flights_and_drives():
    command = [sys.executable, ROOT / "benchmarks/correction.py", ROOT.parent / "shared/data"]
    done = subprocess.run(
        [*command, "accuracy", "localisation", "--trials", "0"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
