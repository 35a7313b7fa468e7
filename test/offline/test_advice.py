"""Each piece of advice is followed, and must then do what it has promised."""

import numpy as np
import pytest
from drives import TRUTH
from hypothesis import given
from hypothesis import strategies as st
from support import LAP, SECOND, evaluated, lap_images, replayed, rows, run, write_images

from loop_closure_bovw import Config
from loop_closure_bovw.offline.history import MATRIX, MAX_PICTURED, Sample, Similarities
from loop_closure_bovw.offline.pose_graph import write_trajectory
from loop_closure_bovw.offline.report.page import read_slot
from loop_closure_bovw.offline.trials import TrialDetector
from loop_closure_bovw.outcome import Refusal


@pytest.fixture(scope="module")
def lap(tmp_path_factory):
    folder = write_images(tmp_path_factory.mktemp("lap") / "images", lap_images())
    ranges = (f"{n},0,{n - LAP + 8},{int(n >= LAP)}\n" for n in range(LAP - 8, len(lap_images())))
    (folder.parent / "truth.csv").write_text("".join(ranges))
    return folder, folder.parent / "truth.csv"


def advised(out, images, truth, **settings):
    """The score, and the advice without the truth and with it."""
    replayed(out, images, **settings)
    score = evaluated(out, truth)
    return score, *(read_slot(out / "report.html", slot)["advice"] for slot in ("run", "truth"))


@pytest.mark.parametrize(
    ("strict", "harmless", "words"),
    [
        ({"min_inliers": 500}, {"match_ratio": 0.94}, "Lower min_inliers from 500 to 8"),
        ({"min_loop_age_seconds": 100, "min_confidence": 1}, {}, "and lower min_confidence"),
    ],
)
def test_only_what_stands_in_the_way_is_advised(lap, tmp_path, strict, harmless, words):
    before, blind, seeing = advised(tmp_path, *lap, **strict, **harmless)
    for advice in (blind[0], seeing[0]):
        assert advice["settings"] == {name: getattr(Config(), name) for name in strict}
        assert words in advice["text"]
    after, blind, nothing = advised(tmp_path, *lap, **seeing[0]["settings"], **harmless)
    assert f": {len(before.missed) - len(after.missed)}, with no false loop" in seeing[0]["text"]
    assert (before.recall, after.recall, after.false) == (0, 1, [])
    assert [advice["settings"] for advice in blind + nothing] == [{}, {}]


def test_odometry_is_blamed_only_where_the_truth_shows_it_wrong(lap, tmp_path):
    poses = np.tile(TRUTH[0], (len(lap_images()), 1, 1))
    poses[:, 0, 3] += np.arange(len(poses))
    write_trajectory(tmp_path / "poses.txt", range(0, len(poses) * SECOND, SECOND), poses)
    straight = {"odometry": str(tmp_path / "poses.txt")}
    before, blind, (advice,) = advised(tmp_path / "run", *lap, **straight)
    assert (blind[0]["settings"], advice["settings"]) == ({}, {"check_odometry": False})
    after, *_ = advised(tmp_path / "run", *lap, **straight, **advice["settings"])
    assert before.recall < after.recall == 1


def test_the_advised_confidence_takes_a_false_loop_away(lap, tmp_path):
    replayed(tmp_path / "run", lap[0])
    loops = sorted(rows(tmp_path / "run/loops.csv"), key=lambda row: float(row["confidence"]))
    ranges = (f"{row['query_frame']},0,20,1\n" for row in loops[1:])
    (tmp_path / "truth.csv").write_text("".join(ranges))
    before, _, (advice,) = advised(tmp_path / "run", lap[0], tmp_path / "truth.csv")
    after, *_ = advised(tmp_path / "run", lap[0], tmp_path / "truth.csv", **advice["settings"])
    assert (len(before.false), after.false) == (1, [])
    assert f"refuses {before.correct - after.correct} correct loops" in advice["text"]


def test_a_lower_confidence_is_advised_only_with_the_truth(demo, tmp_path):
    (tmp_path / "truth.csv").write_text("".join(f"{n},0,{n - 70},1\n" for n in range(80, 140)))
    given = tmp_path / "run", demo[0] / "drive", tmp_path / "truth.csv"
    before, blind, (advice, *_) = advised(*given)
    after, *_ = advised(*given, **advice["settings"])
    assert (blind[0]["settings"], after.false) == ({}, [])
    assert f"then found: {after.correct - before.correct}." in advice["text"]
    assert advice["settings"]["min_confidence"] < 0.5


def test_judging_again_changes_no_outcome():
    settings = {"min_inliers": 100, "min_confidence": 0.99, "match_ratio": 0.8}
    plain = run(lap_images(), **settings)
    assert run(lap_images(), detector=TrialDetector(Config(**settings))) == plain


@given(st.floats(0.5, 1), st.floats(1e-15, 0.1))
def test_a_refusal_never_shows_the_value_reached_as_the_value_needed(limit, lack):
    limit = round(limit, 6)
    refusal = Refusal.by(Config(min_confidence=limit), "min_confidence", "{} {}", limit - lack)
    reached, needed = map(float, refusal.what.split())
    assert reached < needed


@given(st.integers(1, 3000), st.integers(0, 2000))
def test_long_runs_keep_an_even_sample_and_a_bounded_matrix(frames, earlier):
    sample, alike = Sample(), Similarities(earlier)
    for index in range(frames):
        sample.offer(index, np.empty((0, 4)))
        alike.add([(1.0, index), *[(1.0, -1)] * (earlier > 0)])
    kept = [index for index, _ in sample.kept]
    assert min(frames, MAX_PICTURED // 2) <= len(kept) <= MAX_PICTURED
    assert len(set(np.diff(kept))) <= 1
    own, of_map = alike.matrices()
    assert len(own) <= MATRIX and own.diagonal().all()
    assert of_map[:, -1:].all() and not of_map[:, :-1].any()
