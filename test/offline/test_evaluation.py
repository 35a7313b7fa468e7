import json
import re
import shlex
import shutil
import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.io import savemat
from support import ROOT, SECOND, bovw, picture, write_images

from loop_closure_bovw import BovwError, Config
from loop_closure_bovw.config.files import load_config
from loop_closure_bovw.offline.cache import Cache
from loop_closure_bovw.offline.evaluation import score
from loop_closure_bovw.offline.truth import Limits, Truth, read_truth
from loop_closure_bovw.offline.tune import tune
from loop_closure_bovw.recordings.opening import open_recording

# Frames 20 to 29 revisit frames 0 to 9.
MATRIX = np.eye(30, k=-20, dtype=np.uint8)
XS = [n % 20 * 20 for n in range(30)]
TRUTHS = {
    "revisits.csv": lambda p: p.write_text(
        "# min_gap: 20\nquery,first,last,required\n"
        + "".join(f"{n + 20},{n},{n},1\n" for n in range(10))
    ),
    "pairs.txt": lambda p: np.savetxt(p, np.argwhere(MATRIX.T), "%d"),
    "matrix.txt": lambda p: np.savetxt(p, MATRIX + MATRIX.T, "%d"),
    "matrix.mat": lambda p: savemat(p, {"truth": MATRIX}),
    "matrix.png": lambda p: cv2.imwrite(str(p), 255 * MATRIX),
    "tum.txt": lambda p: p.write_text("".join(f"{n} {x} 0 0 0 0 0 1\n" for n, x in enumerate(XS))),
    "kitti.txt": lambda p: p.write_text("".join(f"1 0 0 {x} 0 1 0 0 0 0 1 0\n" for x in XS)),
}


@pytest.mark.parametrize("name", TRUTHS)
def test_every_kind_of_truth_gives_the_known_figures(tmp_path, name):
    TRUTHS[name](tmp_path / name)
    truth = read_truth(tmp_path / name, Limits(min_gap=20), lambda: range(0, 30 * SECOND, SECOND))
    loops = [(20, 0, 0.9), (21, 1, 0.8), (25, 2, 0.7), (22, 2, 0.6), (15, 14, 1.0)]
    assert score(truth, loops).figures() == pytest.approx(
        {
            "precision": 3 / 4,
            "recall": 0.3,
            "recall_at_full_precision": 0.2,
            "average_precision": 0.1 + 0.1 + 0.1 * 3 / 4,
            "correct_loops": 3,
            "false_loops": 1,
            "left_out_loops": 1,
            "required_queries": 10,
            "strongest_false_confidence": 0.7,
        }
    )


@pytest.mark.parametrize("per_metre", [1, 5, 30])
def test_the_way_just_driven_is_no_revisit_at_any_frame_rate(tmp_path, per_metre):
    """50 m straight on, and the first 20 again, with poses that jitter."""
    way = np.arange(70 * per_metre) % (50 * per_metre) / per_metre
    way += np.random.default_rng(0).normal(0, 0.05, len(way))
    (file := tmp_path / "kitti.txt").write_text(
        "".join(f"1 0 0 {x} 0 1 0 0 0 0 1 0\n" for x in way)
    )
    stamps = range(len(way))
    assert read_truth(file, Limits(), lambda: stamps).required == set(stamps[50 * per_metre :])
    by_gap = read_truth(file, Limits(min_gap=1), lambda: stamps).required
    assert by_gap == set(stamps[1:])


def test_a_table_of_no_known_shape_is_refused(tmp_path):
    (tmp_path / "truth.csv").write_text("1,2,3\n")
    with pytest.raises(BovwError, match="1 rows of 3 values; expected pairs"):
        read_truth(tmp_path / "truth.csv", Limits(), list)


@pytest.mark.parametrize(
    ("true", "false", "low", "high"),
    [
        (0.99, 0.01, 0.5, 0.5),
        (0.4, 0.05, 0.17, 0.18),
        (0.99, 0.6, 0.85, 0.86),
        (0.4, 0.3, 0.5, 0.5),
    ],
    ids=["nothing is better", "weak loops", "a false loop", "no safe margin"],
)
def test_tuning_keeps_a_margin_above_the_strongest_false_candidate(true, false, low, high):
    truth = Truth(1, frozenset(range(100, 190)), lambda query, match: query - match == 100)
    claims = [(50, 3, false), *((query, query - 100, true) for query in truth.required)]
    assert low <= tune(Config(), truth, lambda _: claims).config.min_confidence <= high


def test_the_cache_serves_only_the_settings_it_was_made_with(demo, tmp_path):
    cache = Cache(open_recording(demo[0] / "drive", Config()), tmp_path)
    claims = cache.claims(Config())
    assert cache.claims(Config(min_confidence=0.9)) == claims
    assert cache.claims(replace(Config(), max_features=400)) != claims
    assert [len(list(tmp_path.glob(kind))) for kind in ("*.json", "*.views")] == [2, 2]


def test_the_tuning_walk_through_of_the_docs(demo, tmp_path):
    shutil.copytree(demo[0], tmp_path / "bovw_demo")
    section = (ROOT / "docs/offline.md").read_text().partition("## Tuning, step by step")[2]
    commands = re.findall(r"^bovw (.+)$", section.partition("\n## ")[0], re.MULTILINE)
    printed = [bovw(*shlex.split(command), cwd=tmp_path).stdout for command in commands]
    before, after = (json.loads(text) for text in printed if text.startswith("{"))
    assert after["recall"] > before["recall"]
    assert after["false_loops"] == 0
    assert load_config(tmp_path / "tuned.yaml").min_confidence < 1
    assert 'map_file: ""' in (tmp_path / "tuned.yaml").read_text()


@pytest.mark.parametrize("name", sorted(set(TRUTHS) - {"tum.txt"}))
def test_truth_of_another_length_than_the_run_is_refused(tmp_path, name):
    TRUTHS[name](tmp_path / name)
    with pytest.raises(BovwError, match="the run has 25"):
        read_truth(tmp_path / name, Limits(), lambda: range(0, 25 * SECOND, SECOND))


def test_a_quoted_number_keeps_its_thousands(tmp_path):
    (tmp_path / "pairs.csv").write_text('"1,200",5\n"12,345","1,000"\n')
    truth = read_truth(tmp_path / "pairs.csv", Limits(), list)
    assert (truth.required, truth.judge(1200, 5), truth.judge(12345, 1000)) == (
        {1200, 12345},
        True,
        True,
    )
    (tmp_path / "pairs.csv").write_text("30,5\n1,200,5\n")
    with pytest.raises(BovwError, match="line 2: expected 2 values, found 3"):
        read_truth(tmp_path / "pairs.csv", Limits(), list)


def test_a_large_dense_truth_image_needs_little_memory(tmp_path):
    cv2.imwrite(str(tmp_path / "truth.png"), 255 * np.tri(6000, k=-500, dtype=np.uint8))
    tracemalloc.start()
    truth = read_truth(tmp_path / "truth.png", Limits(), list)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(truth.required), truth.judge(5999, 0), truth.judge(600, 200)) == (5500, True, False)
    assert peak < 400e6


def test_the_cache_notices_changes_behind_links_and_damaged_entries(tmp_path):
    def claims():
        return Cache(open_recording(tmp_path / "tum", Config()), tmp_path / "cache").claims(
            Config()
        )

    tour = [picture(n) for n in (0, 1, 2, 3, 4, 5, 0)]
    write_images(tmp_path / "elsewhere", tour)
    (tmp_path / "tum").mkdir()
    (tmp_path / "tum/rgb").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "tum/rgb.txt").write_text("".join(f"{n} rgb/{n:03d}.png\n" for n in range(7)))
    found = claims()
    assert found[-1][:2] == (6, 0)
    for length in (0, 50):
        for entry in (tmp_path / "cache").iterdir():
            entry.write_bytes(entry.read_bytes()[:length])
        assert claims() == found
    write_images(tmp_path / "elsewhere", [0 * image for image in tour])
    assert claims() == []


@pytest.mark.parametrize("required", [(), range(100, 190)])
def test_tuning_says_when_it_has_no_revisits_to_score(required):
    truth = Truth(1, frozenset(required), lambda query, match: query - match == 30)
    with pytest.raises(BovwError, match="found no revisits to score"):
        tune(Config(), truth, lambda _: [(query, query - 100, 0.9) for query in range(100, 190)])
