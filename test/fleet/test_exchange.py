"""Every keyframe and every loop arrives once, whatever happens to the link and its ends."""

import shutil

import numpy as np
import pytest
from drives import LAP, mapped
from fleets import Site, keys_in

from loop_closure_bovw import Config
from loop_closure_bovw.fleet import entries, outbox
from loop_closure_bovw.fleet.member import NO_SERVER, WINDOW
from loop_closure_bovw.offline.edit import edit
from loop_closure_bovw.offline.merge import merge

FIRST, AGAIN = range(14), range(LAP, LAP + 14)


def pairs(robot):
    return [(loop.query.position, loop.match.position) for loop in robot.loops]


def test_a_loop_between_robots_names_each_end_as_its_own_robot_does(site):
    site.serve()
    a = site.robot("a", clock=10**9).drive(FIRST)
    b = site.robot("b", pose_frame="body").drive(AGAIN)
    site.settle()
    assert not a.loops and len(b.keys) < len(b.loops) >= len(AGAIN) - 1
    for loop in b.loops:
        assert loop.query in [o.frame for o in b.outcomes] and loop.query.robot == "b"
        assert loop.match in [o.frame for o in a.outcomes if o.stored]
        assert abs(loop.query.position - LAP - loop.match.position) <= 5
        assert loop.pose.kind == "metric" and loop.pose.in_body_frame
    assert site.keys == sorted(a.keys + b.keys)
    shown = [(r.name, r.connected, r.unsent, r.met, r.joined) for r in site.server.robots(site.now)]
    assert shown == [("a", True, 0, ["b"], ["b"]), ("b", True, 0, ["a"], ["a"])]


@pytest.mark.parametrize("seed", range(4))
def test_losses_partitions_and_a_server_that_falls_back_lose_and_repeat_nothing(tmp_path, seed):
    path, rng = tmp_path / "site.map", np.random.default_rng(seed)
    with Site(0.3, seed).serve(map_file=str(path)) as site:
        a = site.robot("a").drive(FIRST)
        site.settle()
        b, (saved, cut, killed) = site.robot("b"), sorted(rng.choice(AGAIN, 3, replace=False))
        for frame in AGAIN:
            site.loss = 1.0 if cut <= frame <= cut + 3 else 0.3
            b.drive([frame])
            if frame == saved:
                site.snapshot(tmp_path / "then.map")
            if frame == killed:
                site.fall_back_to(tmp_path / "then.map", path)
        site.loss = 0.3
        site.settle()
        site.stop_server()
    assert keys_in(path) == sorted(a.keys + b.keys)
    queries = [query for query, _ in pairs(b)]
    assert queries == sorted(set(queries)) and len(queries) >= len(AGAIN) - 2


def test_a_loop_that_its_robot_never_heard_outlives_the_server(site, tmp_path):
    site.serve(map_file=str(tmp_path / "site.map")).robot("a").drive(FIRST)
    b = site.robot("b")
    b.drive(AGAIN[:2])
    site.settle()
    b.loops = []
    b.drive(AGAIN[2:3]).inbox.clear()
    site.stop_server()
    site.serve(map_file=str(tmp_path / "site.map")).settle()
    assert [query for query, _ in pairs(b)] == [AGAIN[2]] and site.server.frames == 0


def test_without_a_server_a_robot_closes_its_loops_and_sends_all_after_a_restart(site, tmp_path):
    settings = {"map_file": str(tmp_path / "a.map"), "memory_limit_megabytes": 1}
    settings["max_keyframe_overlap"] = 1.0
    before = site.robot("a", **settings).drive(range(LAP + 7))
    assert before.member.trouble(site.now) == NO_SERVER and before.outcomes[-1].loop
    assert before.member.unsent == len(before.keys) > before.detector.keyframe_count + 3
    assert not any(report.frame for report in site.sent)
    before.stop()
    after = site.serve().robot("a", **settings).drive(range(25, 30))
    site.settle()
    assert site.keys == sorted(before.keys + after.keys)
    assert (after.member.unsent, after.member.outbox.lost, after.loops) == (0, 0, [])


def test_what_waits_for_a_silent_server_is_bounded(site, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "MAX_VIEWS", 3)
    robot = site.serve().robot("a", memory_limit_megabytes=1, max_keyframe_overlap=0.6)
    robot.drive([0])
    site.settle()
    site.loss = 1
    robot.drive(range(1, LAP))
    assert sum(bool(report.frame) for report in site.sent) == 1 + WINDOW
    site.loss = 0
    site.settle()
    lost = robot.member.outbox.lost
    assert len(site.keys) + lost >= len(robot.keys) >= site.server.frames - 3
    assert "Without a map_file, keyframes" in caplog.text
    assert lost and "The server never gets keyframe" in caplog.text


@pytest.mark.parametrize("kept", [True, False])
def test_a_restarted_robot_is_welcome_and_reuses_no_key(site, tmp_path, kept, caplog):
    site.serve()
    runs = []
    for frames in (range(3), range(3), range(20, 23)):
        settings = {"map_file": str(tmp_path / "a.map")} if kept else {}
        runs.append(site.robot("a", **settings).drive(frames))
        site.settle()
        runs[-1].stop()
    assert site.keys == sorted(key for run in runs for key in run.keys)
    assert len({run.outcomes[0].frame.session for run in runs}) == 3
    assert bool(runs[1].loops) != kept  # with its map, it finds those itself
    assert "refused" not in caplog.text


@pytest.mark.parametrize("period", [0, 10**8])
def test_frames_between_keyframes_go_at_the_rate_of_published_loops(site, period):
    robot = site.serve().robot("a", max_keyframe_overlap=0.05)
    robot.period = period
    robot.drive(range(0, 6)).drive(range(5, 0, -1)).drive(range(2, 7)).drive([6] * 10)
    site.settle()
    numbers = [report.number for report in site.sent if report.frame]
    assert numbers[-1] < 17 and len(robot.keys) < len(numbers) <= len(robot.keys) + 3


def test_the_server_needs_no_network_to_take_the_robots_patches(site, model):
    site.serve().robot("a", deep_model=model).drive(range(3))
    site.settle()
    frames = [entries.decode(report.frame, Config()) for report in site.sent if report.frame]
    assert [entry.stored for entry in frames] == [True, False, False]
    assert all(entry.view.patches for entry in frames)
    assert site.server.frames == 3 and site.detector.network is None
    assert all(keyframe.patches for keyframe in site.detector.store.map.keyframes.values())


def test_copies_of_one_map_are_stored_once(site, tmp_path):
    old = mapped(tmp_path / "old.map", FIRST)
    for name in "ab":
        shutil.copy(tmp_path / "old.map", tmp_path / f"{name}.map")
    site.serve(map_file=str(tmp_path / "site.map"))
    robots = [site.robot(name, map_file=str(tmp_path / f"{name}.map")) for name in "ab"]
    robots[0].drive(range(20, 24))
    site.settle()
    count = sum(outcome.stored for outcome in old.outcomes) + len(robots[0].keys)
    assert len(site.keys) == count

    site.stop_server()
    edit(tmp_path / "site.map", tmp_path / "edited.map")
    merge([tmp_path / "site.map"], tmp_path / "merged.map")
    robots[0].detector.save_copy(tmp_path / "own.map")
    for name in ("edited", "merged", "own"):
        site.serve(map_file=str(tmp_path / f"{name}.map")).exchange(5)
        site.settle()
        assert len(site.keys) == count
        site.stop_server()


def test_the_ranges_that_odometry_adds_later_reach_the_server(site):
    robot = site.serve().robot("a", max_keyframe_overlap=0.9)
    site.settle()
    robot.drive(range(6), depth=False)
    site.settle()
    maps = (end.detector.store.map for end in (robot, site))
    both = (map(known.described, known.keyframes) for known in maps)
    for own, shared in zip(*both, strict=True):
        assert np.array_equal(own.ranges[:, 0], shared.ranges[:, 0], equal_nan=True)
        assert np.allclose(own.ranges, shared.ranges, rtol=0.033, equal_nan=True)
        assert np.abs(own.features.points - shared.features.points).max() < 0.04
