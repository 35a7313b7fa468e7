import shutil
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest
from map_support import all_rows, info, mapped, room_for
from support import LAP, bovw, check_lap, lap_images, pairs_of, picture, rows, run

from loop_closure_bovw import BovwError, Config, LoopDetector
from loop_closure_bovw.retrieval import retriever


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "street.map"
    mapped(path, lap_images()[:30])
    return path


@pytest.fixture
def street_map(original, tmp_path):
    return tmp_path / shutil.copy(original, tmp_path)


@pytest.mark.parametrize(
    ("settings", "room"),
    [
        ({}, 999),
        ({"max_keyframe_overlap": 0.8, "use_colour": True}, 42),
        ({"features": "orb"}, 999),
    ],
    ids=["default", "forgetting", "orb"],
)
def test_a_reopened_map_gives_the_outcomes_of_one_that_stayed_in_memory(tmp_path, settings, room):
    first, second = [*map(picture, range(15)), *lap_images()[:35]], lap_images()[35:]
    kept = LoopDetector(Config(**settings, **room_for(room, "")))
    settings = settings | room_for(room, "a.map")
    run(first, detector=kept)
    kept.save_copy(tmp_path / "copy.map")
    kept.new_session()
    expected = run(second, detector=kept)
    assert len(pairs_of(expected)) > 5

    mapped(tmp_path / "a.map", first, **settings)
    assert mapped(tmp_path / "a.map", second, **settings) == expected
    assert mapped(tmp_path / "copy.map", second, **settings) == expected
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.map", "copy.map"]


def test_past_the_memory_limit_every_place_stays_recognisable(tmp_path, caplog):
    images, settings = lap_images(2, 3 * LAP), {"max_keyframe_overlap": 0.9}
    outcomes = mapped(tmp_path / "a.map", images, memory_limit_megabytes=1, **settings)
    stored, held = sum(outcome.stored for outcome in outcomes), info(tmp_path / "a.map")
    assert held["keyframes"] == 41 < stored / 2
    assert held["keyframes"] + held["forgotten_keyframes"] == stored
    assert caplog.text.count("memory_limit_megabytes 1 is reached") == 1
    check_lap(outcomes, 3 * LAP)


def test_several_readers_localise_beside_a_writer_and_change_nothing(street_map):
    before, config = street_map.read_bytes(), Config(map_file=str(street_map))
    with LoopDetector(config):
        with pytest.raises(BovwError, match="has a writer already"):
            LoopDetector(config)
        readers = [LoopDetector(replace(config, localise_only=True)) for _ in range(2)]
    for reader in readers:
        outcomes = run([*lap_images()[LAP:], picture(0)], detector=reader)
        assert len(pairs_of(outcomes)) == len(outcomes) - 1
        assert not any(outcome.stored for outcome in outcomes)
    assert street_map.read_bytes() == before


def test_an_exported_vocabulary_starts_a_map_and_can_stay_frozen(street_map, tmp_path):
    bovw("map", "vocabulary", street_map, "--out", tmp_path / "words")
    settings = {"vocabulary_file": str(tmp_path / "words"), "freeze_vocabulary": True}
    check_lap(mapped(tmp_path / "new.map", lap_images(seed=1), **settings))
    assert info(tmp_path / "new.map")["words"] == info(street_map)["words"] > 100
    assert info(tmp_path / "words")["keyframes"] == 0


def test_merging_reports_the_loops_between_maps_and_leaves_them_alone(street_map, tmp_path):
    mapped(other := tmp_path / "other.map", lap_images()[LAP:])
    before = street_map.read_bytes(), other.read_bytes()
    merged = bovw("map", "merge", street_map, other, "--out", tmp_path / "both.map")
    (tmp_path / "loops.csv").write_text(merged.stdout)
    loops = rows(tmp_path / "loops.csv")
    assert len(loops) == info(other)["keyframes"]
    assert all(abs(int(row["query_frame"]) - int(row["match_frame"])) < 6 for row in loops)
    counts = [session["keyframes"] for session in info(tmp_path / "both.map")["sessions"]]
    assert counts == [info(street_map)["keyframes"], info(other)["keyframes"]]
    assert "never overwritten" in bovw("map", "merge", street_map, "--out", other, code=1).stderr
    assert (street_map.read_bytes(), other.read_bytes()) == before


def test_the_vocabulary_grows_in_a_merge_that_begins_with_an_empty_map(street_map, tmp_path):
    mapped(empty := tmp_path / "empty.map", [])
    bovw("map", "merge", empty, street_map, "--out", tmp_path / "both.map")
    assert info(tmp_path / "both.map")["words"] == info(street_map)["words"] > 1


@pytest.mark.parametrize("scoring", ["weighted", "cosine"])
def test_a_map_that_opens_in_batches_is_the_same_for_any_batch(street_map, scoring, monkeypatch):
    found = []
    for batch in (1, 3, 1000):
        monkeypatch.setattr(retriever, "BATCH", batch)
        config = Config(map_file=str(street_map), localise_only=True, scoring=scoring)
        with LoopDetector(config) as detector:
            found.append(dict(zip(*detector.process(lap_images()[3], 1).similar, strict=True)))
    assert len(found[0]) > 3 and found[1] == pytest.approx(found[0]) == found[2]


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.mark.parametrize(
    ("damage", "settings", "message"),
    [
        (lambda p: p.write_bytes(p.read_bytes()[:-20000]), {}, "damaged"),
        (lambda p: p.write_text("my notes " * 99), {}, "is not a map"),
        (lambda p: p.write_text(""), {}, "is not a loop_closure_bovw map"),
        (lambda p: execute(p, "PRAGMA user_version = 99"), {}, "has map format 99"),
        (lambda p: execute(p, "UPDATE keyframes SET levels = x'00'"), {}, "damaged"),
        (lambda p: execute(p, "DELETE FROM splits WHERE first = 0"), {}, "damaged"),
        (lambda p: None, {"features": "orb"}, "made with features learned, not orb"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_and_not_touched(street_map, damage, settings, message):
    damage(street_map)
    before = street_map.read_bytes()
    with pytest.raises(BovwError, match=message):
        mapped(street_map, [], **settings)
    assert street_map.read_bytes() == before


def test_random_damage_is_refused_or_harmless(street_map):
    whole, rng, opened = np.fromfile(street_map, np.uint8), np.random.default_rng(0), 0
    expected = all_rows(street_map)
    for _ in range(100):
        data = whole.copy()
        data[int(rng.beta(0.4, 1) * len(data))] ^= rng.integers(1, 256)
        data.tofile(street_map)
        with suppress(BovwError):
            assert all_rows(street_map) == expected
            opened += 1
    assert 0 < opened < 70
