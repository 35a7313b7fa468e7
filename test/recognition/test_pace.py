"""A fast camera's frames are searched only as often as they can show something new."""

import itertools
import json

import cv2
import numpy as np
import pytest
from support import bovw, lap_images, pairs_of, picture, rows, run, write_images

PER_LAP = 240


@pytest.fixture(scope="module")
def images():
    return lap_images(1.15, PER_LAP)


def skipped(outcomes):
    return [outcome.reason.startswith("skipped") for outcome in outcomes]


@pytest.mark.parametrize("rate", [10, 30])
def test_most_frames_are_skipped_but_each_of_a_revisit_has_a_loop(images, rate):
    outcomes, all_searched = run(images, 1 / rate), run(images, 1 / rate, max_skip_seconds=0)
    assert [outcome.frame.position for outcome in outcomes] == list(range(len(images)))
    assert np.mean(skipped(outcomes)[: PER_LAP * 3 // 4]) > 0.5 and not any(skipped(all_searched))
    runs = [len(list(same)) for skips, same in itertools.groupby(skipped(outcomes)) if skips]
    assert max(runs) < 0.25 * rate
    loops = dict(pairs_of(outcomes))
    assert set(range(PER_LAP, len(images))) <= loops.keys()
    assert all(abs(query - PER_LAP - match) < PER_LAP / 4 for query, match in loops.items())
    stored = [sum(outcome.stored for outcome in some) for some in (outcomes, all_searched)]
    assert stored[0] > 0.75 * stored[1]


def followed(outcomes):
    return [bool(outcome.loop and outcome.loop.followed) for outcome in outcomes]


def test_a_revisit_is_followed_between_searches_and_published_as_often(images):
    outcomes, all_searched = (run(images, 1 / 30, max_skip_seconds=s) for s in (0.25, 0))
    assert np.mean(followed(outcomes)[PER_LAP:]) > 0.5 and not any(followed(all_searched))
    for before, outcome in itertools.pairwise(outcomes):
        if (loop := outcome.loop) and loop.followed:
            assert (loop.query, loop.match) == (outcome.frame, before.loop.match)
            assert not loop.published and loop.pose.kind == "none" and not outcome.stored
            assert len(outcome.candidates[0].points) == loop.inliers >= 8
    published = [n for n, o in enumerate(outcomes) if o.loop and o.loop.published]
    assert len(published) > 3 and set(np.diff(published)) <= {15, 16}


@pytest.mark.parametrize("cut", ["elsewhere", "black", "noise", "dim", "smaller"])
def test_a_loop_is_not_followed_across_a_cut(images, cut):
    last = len(images) - 1 - followed(run(images, 1 / 30))[::-1].index(True)
    other = {
        "elsewhere": cv2.resize(picture(1), images[0].shape[1::-1]),
        "black": images[0] * 0,
        "noise": np.random.default_rng(0).integers(256, size=images[0].shape, dtype=np.uint8),
        "dim": images[PER_LAP // 2] // 16,
        "smaller": images[last][::2, ::2],
    }[cut]
    assert not followed(run([*images[:last], other], 1 / 30))[-1]


def test_a_cut_or_a_sudden_turn_is_searched_at_once(images):
    last = skipped(run(images[:40], 1 / 30)).index(True, 20)
    for other in (images[last + PER_LAP // 3], np.roll(images[last], 60, axis=1)):
        assert run([*images[:last], other], 1 / 30)[-1].feature_count > 0


def test_a_followed_loop_meets_the_thresholds(images):
    loops = [o.loop for o in run(images, 1 / 30, min_inliers=30) if o.loop]
    assert any(loop.followed for loop in loops) and min(loop.inliers for loop in loops) >= 30


def test_a_camera_that_stops_publishes_its_last_loop_on_time(images):
    stopping = images[: PER_LAP + 12] + (images[PER_LAP + 11],) * 30
    published = [n for n, o in enumerate(run(stopping, 1 / 30)) if o.loop and o.loop.published]
    assert published[-1] >= PER_LAP + 11 and set(np.diff(published)) <= {15, 16}


def test_followed_loops_are_counted_apart_in_a_replay(images, tmp_path):
    write_images(tmp_path / "images", images)
    slow = "--set", "max_skip_seconds=5", "--set", "publish_interval_seconds=10"
    bovw("replay", tmp_path / "images", "--out", tmp_path / "run", *slow)
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert 0 < summary["followed_loops"] == summary["loops"] - sum(summary["pose_kinds"].values())
    marked = [row["followed"] for row in rows(tmp_path / "run" / "loops.csv")]
    assert marked.count("true") == summary["followed_loops"]
    assert not any("followed" in reason for reason in summary["pose_reasons"])


def test_frames_that_differ_or_come_slowly_are_all_searched(images):
    assert not any(skipped(run([picture(seed) for seed in range(12)], 1 / 30)))
    assert not any(skipped(run(images[:12], 0.25)))


def test_a_skipped_frame_can_be_explained(images, tmp_path):
    frame = skipped(run(images[:12], 0.1)).index(True)
    write_images(tmp_path / "images", images[:12])
    said = bovw(
        "explain",
        tmp_path / "images",
        frame,
        "--set",
        "max_skip_seconds=5",
        "--out",
        tmp_path / "why",
    ).stdout
    assert f"A replay skips frame {frame}" in said and "corners were found" in said
