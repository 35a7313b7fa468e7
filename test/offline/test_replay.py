import json
import re
import signal
import subprocess
import time

import numpy as np
import pytest
from bags import raw, write_bag
from evo.tools.file_interface import read_tum_trajectory_file
from support import BIN, LAP, bovw, lap_images, picture, replayed, rows, write_images

from loop_closure_bovw import BovwError, Config
from loop_closure_bovw.config.files import load_config
from loop_closure_bovw.offline.evaluation import read_run_truth, score_run
from loop_closure_bovw.offline.output import exclusively
from loop_closure_bovw.offline.replay import replay
from loop_closure_bovw.offline.truth import Limits
from loop_closure_bovw.recordings.opening import open_recording


def test_the_demo_finds_its_revisit_and_corrects_the_drift(demo):
    folder, printed = demo
    loops = rows(folder / "loops.csv")
    assert {int(row["query_frame"]) for row in loops} >= set(range(100, 140))
    assert all(abs(int(row["query_frame"]) - int(row["match_frame"]) - 100) < 22 for row in loops)
    assert re.fullmatch(r"\d+\.\d{9}", loops[0]["match_stamp"])
    assert printed.splitlines()[-1] == f"Report: {folder / 'report.html'}"

    truth, before, after = (
        read_tum_trajectory_file(folder / f"{name}.txt").positions_xyz
        for name in ("groundtruth", "odometry", "optimized")
    )
    assert np.linalg.norm(after - truth) < np.linalg.norm(before - truth) / 2


def test_a_bag_and_a_folder_with_the_same_pixels_give_the_same_loops(tmp_path):
    messages = [("/image", raw(image, seconds=n)) for n, image in enumerate(lap_images())]
    replayed(tmp_path / "a", write_bag(tmp_path / "bag", messages, "MCAP"))
    replayed(tmp_path / "b", write_images(tmp_path / "images", lap_images()))
    assert len(rows(tmp_path / "a/loops.csv")) > 10
    assert rows(tmp_path / "a/loops.csv") == rows(tmp_path / "b/loops.csv")


def test_several_inputs_and_a_map_are_sessions_and_bad_frames_are_skipped(tmp_path):
    first = write_images(tmp_path / "first", lap_images()[:20])
    second = write_images(tmp_path / "second", lap_images()[LAP:])
    (second / "003.png").write_text("not an image")
    out, known = tmp_path / "run", tmp_path / "street.map"
    done = bovw("replay", first, second, "--out", out, "--map", known, "--set", "min_inliers=9")
    assert "Skipped frame 3" in done.stderr
    assert {(row["query_session"], row["match_session"]) for row in rows(out / "loops.csv")} == {
        ("1", "0")
    }
    assert load_config(out / "params.yaml").min_inliers == 9
    keyframes = json.loads((out / "summary.json").read_text())["keyframes"]
    assert json.loads(bovw("map", "info", known, "--json").stdout)["keyframes"] == keyframes

    bovw("replay", second, "--out", out, "--map", known)
    assert {row["query_session"] for row in rows(out / "loops.csv")} == {"2"}


def test_a_folder_with_other_files_is_never_clobbered(tmp_path):
    images = write_images(tmp_path / "images", [picture(0)])
    (tmp_path / "out").mkdir()
    (tmp_path / "out/loops.csv").write_text("mine")
    with pytest.raises(BovwError, match="holds other files"):
        replayed(tmp_path / "out", images)
    assert (tmp_path / "out/loops.csv").read_text() == "mine"


def test_ctrl_c_keeps_the_results_so_far(tmp_path):
    folder, out = write_images(tmp_path / "images", lap_images()), tmp_path / "run"
    (folder / "rgb.txt").write_text("".join(f"{n} {n % LAP:03d}.png\n" for n in range(50_000)))
    with subprocess.Popen([BIN / "bovw", "replay", folder, "--out", out]) as process:
        table = out / "loops.csv"
        while process.poll() is None and not (table.exists() and table.stat().st_size):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
    summary = json.loads((out / "summary.json").read_text())
    assert (process.returncode, summary["interrupted"]) == (130, True)
    assert summary["loops"] == len(rows(table)) > 0
    assert (out / "report.html").is_file()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("replay nowhere --out run", "nowhere does not exist"),
        ("replay broken.yaml --out run", "is not a bag, a video or a folder"),
        ("replay . --out run --params broken.yaml", "broken YAML"),
        ("replay . --out run --set min_inlier=9", "the nearest is min_inliers"),
        ("optimize .", "replay with --odometry"),
        ("map info broken.yaml", "is not a map"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(tmp_path, arguments, cause):
    (tmp_path / "broken.yaml").write_text("a: [1,\n" * 30)
    (line,) = bovw(*arguments.split(), code=1, cwd=tmp_path).stderr.splitlines()
    assert cause in line
    assert [path.name for path in tmp_path.iterdir()] == ["broken.yaml"]


def test_no_written_params_file_names_the_map(tmp_path):
    images, known = write_images(tmp_path / "images", lap_images()[:5]), tmp_path / "run/site.map"
    (tmp_path / "run").mkdir()
    for side_file in ("site.map-wal", "site.map-shm"):
        (tmp_path / "run" / side_file).touch()
    replayed(tmp_path / "run", images, map_file=str(known))
    before = known.read_bytes()
    again = load_config(tmp_path / "run/params.yaml")
    replay([open_recording(images, again)], again, tmp_path / "again")
    assert (again.map_file, known.read_bytes()) == ("", before)
    assert json.loads((tmp_path / "run/summary.json").read_text())["map_file"] == str(known)


def test_a_second_command_is_kept_out_of_a_folder_in_use(tmp_path):
    images = write_images(tmp_path / "images", [picture(0)])
    with exclusively(tmp_path / "run"):
        done = bovw("replay", images, "--out", tmp_path / "run", code=1)
        assert list((tmp_path / "run").iterdir()) == []
    assert "another bovw command is writing" in done.stderr


def test_an_option_given_twice_is_refused(tmp_path):
    done = bovw("replay", ".", "--out", "run", "--topic", "a", "--topic", "b", code=2, cwd=tmp_path)
    assert "'--topic': it is given 2 times" in done.stderr


def test_what_does_not_apply_is_named(tmp_path, caplog):
    config = Config(queue_size=3, second_image="depth", odom_frame="odom")
    recording = open_recording(write_images(tmp_path / "images", [picture(0)]), config, "/image")
    replay([recording], config, tmp_path / "run")
    for name in ("queue_size", "second_image", "odom_frame", "--topic"):
        assert caplog.text.count(name) == 1


def test_a_rate_limit_thins_a_replay_and_the_truth_still_fits(tmp_path):
    images, run = write_images(tmp_path / "images", lap_images()), tmp_path / "run"
    assert replayed(run, images, max_rate_hz=0.5)["frames"] == len(lap_images()) // 2
    assert {int(row["query_frame"]) % 2 for row in rows(run / "loops.csv")} == {0}
    ranges = (f"{n},{max(n - LAP - 8, 0)},{n - LAP + 8},{int(n >= LAP)}\n" for n in range(32, 52))
    (tmp_path / "truth.csv").write_text("".join(ranges))
    score = score_run(run, read_run_truth(run, tmp_path / "truth.csv", Limits()))
    assert (score.false, score.required, score.recall) == ([], 6, 1)


def test_every_pose_that_is_not_metric_has_its_reason(tmp_path):
    done = bovw(
        "replay", write_images(tmp_path / "images", lap_images()), "--out", tmp_path / "run"
    )
    loops, reason = rows(tmp_path / "run/loops.csv"), "The camera has no calibration."
    assert {row["pose_reason"] for row in loops} == {reason}
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["pose_reasons"] == {reason: len(loops)}
    assert reason in done.stdout
