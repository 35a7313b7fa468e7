"""Replay's trajectories and graphs, and `bovw optimize` on them."""

import re
import shutil

import numpy as np
import pytest
from drives import LAP, TRUTH
from graphs import ELSEWHERE
from support import bovw, street

from loop_closure_bovw import Config
from loop_closure_bovw.inputs.odometry import read_trajectory
from loop_closure_bovw.offline.optimize import optimize
from loop_closure_bovw.offline.rendering import drive
from loop_closure_bovw.offline.replay import replay
from loop_closure_bovw.offline.report.page import read_slot
from loop_closure_bovw.recordings.opening import open_recording


def replayed(out, frames, odometry, **settings):
    bag, config = out.with_name(f"{out.name}_bag"), Config(**settings)
    drive.write_bag(bag, street(), TRUTH[frames], odometry)
    return replay([open_recording(bag, config, odometry="/odom")], config, out)


def places(path):
    return np.array(read_trajectory(path).numbers)[:, :3]


def errors(path, frames):
    return np.linalg.norm(places(path) - TRUTH[frames][:, :3, 3], axis=1)


@pytest.mark.parametrize("correct_drift", [False, True])
def test_loops_to_an_earlier_run_count_and_give_the_maps_frame(tmp_path, correct_drift):
    settings = {"map_file": str(tmp_path / "a.map"), "correct_drift": correct_drift}
    replayed(tmp_path / "monday", range(35), TRUTH[:35], **settings)
    frames = range(LAP + 8, LAP + 30)
    summary = replayed(
        run := tmp_path / "tuesday",
        frames,
        ELSEWHERE @ drive.drifted(list(TRUTH[frames])),
        **settings,
    )
    assert optimize(run)["loops"] > 5
    assert errors(run / "optimized.txt", frames).max() < 0.5
    assert (run / "corrected.txt").exists() == correct_drift
    if correct_drift:
        assert 16 < (count := summary["localised_frames"]) <= 21
        assert errors(run / "corrected.txt", frames[-count:]).max() < 0.5


def test_the_graph_breaks_where_odometry_resets(tmp_path, caplog):
    frames = range(LAP + 15)
    replayed(run := tmp_path / "run", frames, [*TRUTH[:30], *ELSEWHERE @ TRUTH[30 : LAP + 15]])
    lines = (run / "graph.g2o").read_text().splitlines()
    assert [int(line.split()[1]) for line in lines[28:32]] == [28, 29, 31, 32]
    optimize(run)
    assert errors(run / "optimized.txt", frames).max() < 0.25

    odometry = [
        line
        for line in lines
        if line.startswith("VERTEX") or line.split()[2] == str(int(line.split()[1]) + 1)
    ]
    (run / "graph.g2o").write_text("\n".join(odometry))
    assert optimize(run)["loops"] == 0 and "No two loops join 35 poses" in caplog.text
    assert errors(run / "optimized.txt", frames).max() < 1

    rows = [line.split(" ", 1) for line in (run / "odometry.txt").read_text().splitlines()]
    paused = (f"{float(stamp) + 60 * (n >= 30)} {pose}" for n, (stamp, pose) in enumerate(rows))
    (run / "odometry.txt").write_text("\n".join(paused))
    assert optimize(run)["largest_correction_metres"] == 0
    assert "35 poses keep a frame of their own" in caplog.text


def test_a_reset_on_a_way_that_never_returns_leaves_the_path_in_place(tmp_path, caplog):
    truth, bag, run = np.array(drive.laps(0.2)), tmp_path / "bag", tmp_path / "run"
    drive.write_bag(bag, drive.block(), truth, [*truth[:12], *ELSEWHERE @ truth[12:]])
    summary = replay([open_recording(bag, Config(), odometry="/odom")], Config(), run)
    assert summary["loops"] == 0 and optimize(run)["loops"] >= 2 and "join" not in caplog.text
    assert places(run / "optimized.txt") == pytest.approx(truth[:, :3, 3], abs=0.2)


def test_optimize_says_how_many_loops_it_has_set_aside(demo, tmp_path):
    run = shutil.copytree(demo[0], tmp_path / "run")
    loop = next(
        line for line in (run / "graph.g2o").read_text().splitlines()[::-1] if line[0] == "E"
    )
    with (run / "graph.g2o").open("a") as file:
        file.write(re.sub(r" \d+", " 70", loop, count=1) + "\n")
    assert "1 more loops contradict" in bovw("optimize", run).stdout
    assert places(run / "optimized.txt") == pytest.approx(
        places(demo[0] / "optimized.txt"), abs=0.01
    )


def test_the_demos_report_has_the_optimised_trajectory(demo):
    drawn = read_slot(demo[0] / "report.html", "optimized")
    assert drawn["x"] == pytest.approx(places(demo[0] / "optimized.txt")[:, 0], abs=1e-3)


def test_the_demo_corrects_one_drive_and_localises_another_also_when_run_again(demo, tmp_path):
    folder = shutil.copytree(demo[0], tmp_path / "bovw_demo")
    assert bovw("demo", cwd=tmp_path).stdout.splitlines()[:-1] == demo[1].splitlines()[:-1]
    for run, count in ((folder, 30), (folder / "second", 45)):
        truth, believed, live = (
            places(run / f"{name}.txt")[-count:]
            for name in ("groundtruth", "odometry", "corrected")
        )
        assert np.abs(live - truth).max() < 0.8 and np.abs(believed - truth).max() > 2
    (folder / "second/notes.txt").write_text("mine")
    assert "notes.txt" in bovw("demo", cwd=tmp_path, code=1).stderr
    assert (folder / "demo.map").exists()
