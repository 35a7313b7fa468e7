"""Nothing is lost beside readers, full disks and kills, and nothing damaged passes for whole."""

import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from map_support import all_rows, info, mapped, names, room_for
from support import LAP, ROOT, bovw, check_lap, lap_images, pairs_of, picture, run

from loop_closure_bovw import BovwError, Config, LoopDetector
from loop_closure_bovw.maps import content, tables, writer
from loop_closure_bovw.maps.reader import read_map

FORMAT_1 = Path(__file__).parent / "format_1/street.map"
PICTURES = [picture(seed) for seed in range(8)]


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def opened(path, **settings):
    return LoopDetector(Config(map_file=str(path), **settings))


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def path(tmp_path):
    mapped(tmp_path / "a.map", PICTURES[:2])
    return tmp_path / "a.map"


@pytest.mark.parametrize("old", [False, True], ids=["format 2", "format 1"])
def test_a_reader_that_came_first_and_stays_holds_nothing_up(path, old):
    if old:
        shutil.copy(FORMAT_1, path)
    with read_map(path) as reader:
        before = reader.keyframe_count
        with opened(path, **reader.settings.values) as detector:
            run(PICTURES[2:], detector=detector)
            until(lambda: info(path)["keyframes"] == before + 6)
        assert len(list(reader.keyframes())) == before
    assert names(path.parent) == ["a.map"]
    assert info(path)["keyframes"] == before + 6


@pytest.mark.parametrize("options", [[], ["--reader"]])
def test_killing_the_writer_loses_nothing_older_than_two_seconds(tmp_path, options):
    command = [sys.executable, ROOT / "benchmarks/kills.py", "--kills", "2", "--folder", tmp_path]
    done = subprocess.run([*command, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 kills" in done.stdout


def test_reading_the_file_in_the_writers_process_does_not_expose_its_log(path):
    with opened(path) as detector:
        run(PICTURES[2:4], detector=detector)
        path.read_bytes()
        bovw("map", "info", path)
        assert "a.map-wal" in names(path.parent)


def test_a_full_disk_is_loud_costs_no_memory_and_is_caught_up_with(path, caplog):
    settings = {"memory_limit_megabytes": 1, "max_keyframe_overlap": 0.9}
    run(images := lap_images(2), **settings)  # so that no kernel is left to compile and cache
    with opened(path, **settings) as detector:
        with files_limited_to(40_000):
            check_lap(run(images, detector=detector))
            waiting = detector.store._writer._backlog
            until(lambda: detector.map_status.write_error)
            until(lambda: max(map(len, waiting.waiting.values())) <= detector.keyframe_count + 2)
            assert detector.map_status.forgotten > 15
            assert info(path)["keyframes"] == 2
        until(lambda: not detector.map_status.write_error)
        held = opened(path, localise_only=True, **settings).store.map
        assert list(held.keyframes) == list(detector.store.map.keyframes)
        assert held.links == detector.store.map.links
    assert caplog.text.count("writing is tried again") == caplog.text.count("caught up") == 1


def test_closing_on_a_full_disk_raises_and_the_map_can_be_saved_elsewhere(path):
    detector = opened(path)
    with files_limited_to(40_000):
        run(PICTURES[2:], detector=detector)
        with pytest.raises(BovwError, match="lacks the latest keyframes"):
            detector.close()
        with pytest.raises(BovwError, match="cannot write"):
            detector.save_copy(path.with_name("b.map"))
    detector.save_copy(path.with_name("c.map"))
    assert (info(path)["keyframes"], info(path.with_name("c.map"))["keyframes"]) == (2, 8)
    assert names(path.parent) == ["a.map", "c.map"]


def test_a_map_can_be_read_on_a_full_disk(path):
    with files_limited_to(0):
        assert info(path)["keyframes"] == 2


def test_another_programs_write_lock_only_delays_keyframes(path):
    with opened(path) as detector, closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        run(PICTURES[2:], detector=detector)
        assert "locked" in detector.map_status.write_error
    assert info(path)["keyframes"] == 8


def test_a_map_that_is_deleted_under_its_writer_is_missed(path):
    detector = opened(path)
    path.unlink()
    run(PICTURES[2:], detector=detector)
    with pytest.raises(BovwError, match="moved, replaced or deleted"):
        detector.close()


def test_a_closed_map_refuses_keyframes(path):
    with opened(path) as detector:
        run(PICTURES[2:3], detector=detector)
    with pytest.raises(BovwError, match="is closed"):
        run(PICTURES[3:], detector=detector, start=9)


@pytest.mark.parametrize("in_use", [False, True])
def test_a_map_opens_from_a_read_only_folder(path, in_use):
    code = (
        "import sys; from loop_closure_bovw.cli import main; "
        f"sys.argv = ['bovw', 'map', 'info', '--json', {str(path)!r}]; main()"
    )
    # Root may write anywhere, unless it gives up that right.
    modest = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    with opened(path) as detector:
        run(PICTURES[2:], detector=detector)
        until(lambda: info(path)["keyframes"] == 8) if in_use else detector.close()
        before = names(path.parent)
        for entry in (*path.parent.iterdir(), path.parent):
            entry.chmod(0o555)
        done = subprocess.run([*modest, sys.executable, "-c", code], capture_output=True, text=True)
        path.parent.chmod(0o755)
        assert '"keyframes": 8' in done.stdout, done.stderr
        assert names(path.parent) == before


@pytest.mark.parametrize("with_file", [False, True])
def test_detection_goes_on_while_another_thread_saves_a_copy(tmp_path, monkeypatch, with_file):
    settings = {"max_keyframe_overlap": 0.8}
    path = tmp_path / "a.map" if with_file else ""
    detector = opened(path, **settings, **room_for(42, path))
    run([*map(picture, range(15)), *lap_images()[:20]], detector=detector)
    halted, go, write = threading.Event(), threading.Event(), tables.write

    def slow_disk(connection, schema, changes):
        if "keyframes" in changes and threading.current_thread().name.startswith("copy"):
            halted.set()
            assert go.wait(60)
        write(connection, schema, changes)

    monkeypatch.setattr(tables, "write", slow_disk)
    monkeypatch.setattr(content, "KEYFRAMES_AT_ONCE", 4)
    with detector, ThreadPoolExecutor(1, "copy") as pool:
        copying = pool.submit(detector.save_copy, tmp_path / "copy.map")
        assert halted.wait(60)
        run(lap_images()[20:35], detector=detector, start=35)
        assert detector.map_status.forgotten > 5
        go.set()
        copying.result()
        detector.new_session()
        expected = run(lap_images()[LAP:], detector=detector)
    assert len(pairs_of(expected)) > 5
    assert (
        mapped(tmp_path / "copy.map", lap_images()[LAP:], **settings, **room_for(42, "a"))
        == expected
    )


def test_a_copy_with_pages_of_two_moments_is_refused_or_is_one_of_them(path):
    earlier, states = np.fromfile(path, np.uint8).reshape(-1, 4096), [all_rows(path)]
    mapped(path, [PICTURES[0][:, 60:], PICTURES[2]])
    later = np.fromfile(path, np.uint8).reshape(-1, 4096)
    states.append(all_rows(path))
    changed = np.flatnonzero((later[: len(earlier)] != earlier).any(axis=1))
    assert len(changed) > 4
    mixtures = [[page] for page in changed] + [changed[:n] for n in range(len(changed) + 1)]
    accepted = 0
    for stale in mixtures:
        torn = later.copy()
        torn[stale] = earlier[stale]
        torn.tofile(path)
        with suppress(BovwError):
            assert all_rows(path) in states
            accepted += 1
    assert 1 <= accepted <= 2


def killed_at(step, code):
    """Run code in a process that dies at this write of rows, or else just before it renames."""
    prelude = f"""
import itertools, os, pathlib
from loop_closure_bovw import *
from loop_closure_bovw.maps import tables
write, count = tables.write, itertools.count()
die = lambda *_: os.kill(os.getpid(), 9)
tables.write = lambda *given: die() if next(count) == {step} else write(*given)
pathlib.Path.rename = die
"""
    assert subprocess.run([sys.executable, "-c", prelude + code]).returncode == -signal.SIGKILL


@pytest.mark.parametrize("step", [4, 99])
def test_an_upgrade_survives_being_killed(tmp_path, step):
    path = Path(shutil.copy(FORMAT_1, tmp_path))
    path.chmod(0o640)
    killed_at(step, f"LoopDetector(Config(map_file={str(path)!r}, max_features=400))")
    assert path.read_bytes() == FORMAT_1.read_bytes()
    mapped(path, [], max_features=400)
    assert (info(path)["format"], path.stat().st_mode & 0o777) == (2, 0o640)
    assert all_rows(path) == all_rows(FORMAT_1)
    assert names(tmp_path) == ["street.map"]


def test_a_killed_merge_hides_nothing_and_the_next_one_tidies_up(path):
    out = path.with_name("b.map")
    paths = f"[pathlib.Path({str(path)!r})], pathlib.Path({str(out)!r})"
    killed_at(1, f"from loop_closure_bovw.offline.merge import merge; merge({paths})")
    assert names(path.parent) == ["a.map", "b.map.partial"]
    with pytest.raises(BovwError, match="never finished"):
        info(path.with_name("b.map.partial"))
    bovw("map", "merge", path, "--out", out)
    assert names(path.parent) == ["a.map", "b.map"]


def test_a_users_file_with_the_name_of_a_partial_map_is_left_alone(path):
    (notes := path.with_name("b.map.partial")).write_text("notes")
    with read_map(path) as file, pytest.raises(BovwError, match="move or delete it"):
        writer.create_map(path.with_name("b.map"), file.settings, [])
    assert notes.read_text() == "notes"
