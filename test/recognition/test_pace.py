"""A fast camera's frames are searched only as often as they can show something new."""

import itertools

import numpy as np
import pytest
from support import bovw, lap_images, pairs_of, picture, run, write_images

PER_LAP = 240


@pytest.fixture(scope="module")
def images():
    return lap_images(1.15, PER_LAP)


def skipped(outcomes):
    return [outcome.reason.startswith("skipped") for outcome in outcomes]


@pytest.mark.parametrize("rate", [10, 30])
def test_most_frames_are_skipped_but_none_of_a_revisit(images, rate):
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
