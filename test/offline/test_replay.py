import json
import re
import signal
import subprocess
import time

import numpy as np
import pytest
from bags import raw, write_bag
from evo.tools.file_interface import read_tum_trajectory_file
from support import BIN, DATA, LAP, bovw, lap_images, needs_data, picture, rows, write_images

from loop_closure_bovw import BovwError, Config
from loop_closure_bovw.config.files import load_config
from loop_closure_bovw.offline.evaluation import score_run
from loop_closure_bovw.offline.replay import replay
from loop_closure_bovw.offline.truth import Limits, read_truth
from loop_closure_bovw.recordings.opening import open_recording


def replayed(out, *paths):
    return replay([open_recording(path, Config()) for path in paths], Config(), out)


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


@needs_data
@pytest.mark.parametrize(
    ("name", "recall"),
    [
        ("rtabmap_samples", 0.85),
        ("euroc_v101", 0.85),
        ("tum_rpy", 0.9),
        ("gardens_night", 0.35),
        ("tum_cabinet", 0),
    ],
)
def test_real_sequences_have_no_false_loop(tmp_path, name, recall):
    replayed(tmp_path / "run", DATA / name)
    score = score_run(tmp_path / "run", read_truth(DATA / name / "revisits.csv", Limits(), list))
    assert (score.false, score.recall >= recall) == ([], True)
