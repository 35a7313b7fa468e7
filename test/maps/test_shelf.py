"""With a map file, memory holds only the index, and the rest is fetched when it is needed."""

import shutil
import tracemalloc

import numpy as np
import pytest
from map_support import mapped, names
from support import LAP, lap_images, pairs_of, picture, run

from loop_closure_bovw import Config, LoopDetector
from loop_closure_bovw.features.features import Features
from loop_closure_bovw.maps import shelf
from loop_closure_bovw.maps.map import capacity

FIRST, SECOND = lap_images()[:30], lap_images()[LAP:]


@pytest.fixture(autouse=True)
def nothing_at_hand(monkeypatch):
    monkeypatch.setattr(shelf, "AT_HAND", 0)


@pytest.fixture(scope="module")
def expected():
    detector = LoopDetector()
    run(FIRST, detector=detector)
    detector.new_session()
    pairs = pairs_of(run(SECOND, detector=detector))
    assert len(pairs) > 5
    return pairs


@pytest.mark.parametrize("seed", range(20))
def test_the_best_descriptors_and_the_rest_make_up_the_whole(seed):
    rng = np.random.default_rng(seed)
    corners, count = rng.integers(1, 900), rng.integers(1, 900)
    upright, oriented = ((corners, rng.integers(corners + 1)), (0, corners))[seed % 2]
    rows = rng.integers(2**63, size=(upright + oriented, 4), dtype=np.uint64)
    whole = Features(*np.zeros((3, corners)), rows, upright, (320, 240), 1.0)
    best, rest = whole.best(count), whole.without_best(count)
    assert len(best) == min(count, len(rows)) == len(rows) - len(rest.descriptors)
    assert np.array_equal(rest.with_best(best).descriptors, rows)


def test_the_default_limit_holds_40000_keyframes_of_a_map_file():
    assert capacity(Config(map_file="site.map")) >= 40_000


def test_what_the_file_has_leaves_memory(tmp_path):
    with LoopDetector(Config(map_file=str(tmp_path / "a.map"))) as detector:
        pictures = [picture(seed) for seed in range(50)]
        run(pictures[:10], detector=detector)
        tracemalloc.start()  # which misses the index, since its addresses are reserved already
        run(pictures[10:], detector=detector, start=10)
        detector.new_session()
        run(pictures[:1], detector=detector)  # a session begins with a commit
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert detector.keyframe_count >= 50 and held < 40 * 15_000


@pytest.mark.parametrize("localise_only", [False, True])
def test_a_map_whose_file_is_deleted_goes_on_and_can_be_saved(tmp_path, expected, localise_only):
    mapped(tmp_path / "a.map", FIRST)
    detector = LoopDetector(Config(map_file=str(tmp_path / "a.map"), localise_only=localise_only))
    for name in names(tmp_path):
        (tmp_path / name).unlink()
    detector.save_copy(tmp_path / "b.map")
    assert pairs_of(run(SECOND, detector=detector))[:5] == expected[:5]
    assert pairs_of(mapped(tmp_path / "b.map", SECOND)) == expected


def test_localising_leaves_no_file_beside_the_map_and_bears_a_writer(tmp_path, expected):
    path, config = tmp_path / "a.map", Config(map_file=str(tmp_path / "a.map"), localise_only=True)
    mapped(path, FIRST)
    with LoopDetector(config) as reader, LoopDetector(config) as undisturbed:
        alone = run(SECOND, detector=undisturbed)
        assert names(tmp_path) == ["a.map"]
        mapped(path, [picture(seed) for seed in range(40)])
        assert run(SECOND, detector=reader) == alone and pairs_of(alone)[:5] == expected[:5]


def test_keyframes_that_only_the_log_has_are_fetched_too(tmp_path, expected, monkeypatch):
    monkeypatch.setattr("loop_closure_bovw.maps.writer.MapWriter._checkpoint", lambda _: None)
    path = str(tmp_path / "a.map")
    with LoopDetector(Config(map_file=path)) as writer:
        run(FIRST, detector=writer)
        writer.store.begin_session()
        with LoopDetector(Config(map_file=path, localise_only=True)) as reader:
            assert pairs_of(run(SECOND, detector=reader))[:5] == expected[:5]


@pytest.mark.parametrize("other", [b"", "map"])
def test_a_file_that_is_overwritten_gives_no_loop_and_is_named(tmp_path, caplog, other):
    mapped(path := tmp_path / "a.map", FIRST)
    mapped(tmp_path / "b.map", lap_images(seed=1)[:30])
    with LoopDetector(Config(map_file=str(path), localise_only=True)) as detector:
        shutil.copyfile(tmp_path / "b.map", path) if other else path.write_bytes(other)
        outcomes = run(SECOND, detector=detector)
    assert pairs_of(outcomes) == [] and "Frames are refused" in caplog.text
    assert all("cannot be read" in o.reason or "overwritten" in o.reason for o in outcomes)
