"""`bovw map info`, `export`, `edit` and `merge` on maps with a pose graph."""

import json
import shutil

import cv2
import numpy as np
import pytest
from drives import LAP, TRUTH, driven, mapped, view
from graphs import ELSEWHERE
from map_support import all_rows
from support import SECOND, SMALL, bovw, picture, rows

from loop_closure_bovw import BovwError, Config, LoopDetector, Sensors
from loop_closure_bovw.fleet.origins import begin_own_sessions
from loop_closure_bovw.geometry.pose import from_numbers
from loop_closure_bovw.graph.g2o import read_g2o
from loop_closure_bovw.inputs.odometry import read_trajectory
from loop_closure_bovw.maps.reader import read_map
from loop_closure_bovw.offline.edit import edit
from loop_closure_bovw.offline.map_graph import export, info
from loop_closure_bovw.offline.merge import merge
from loop_closure_bovw.offline.pose_graph import write_trajectory
from loop_closure_bovw.offline.rendering import drive
from loop_closure_bovw.offline.report.map_view import write_map_view
from loop_closure_bovw.offline.report.page import read_slot

DAY = 1_800_000_000
LATER = range(LAP + 18, LAP + 42)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Two joined sessions in other odometry frames, whose stamps give the frames of TRUTH."""
    path = tmp_path_factory.mktemp("site") / "site.map"
    mapped(path, range(28), start=DAY, robot="ada", store_pictures=True)
    mapped(path, LATER, ELSEWHERE, start=DAY + LATER[0], correct_drift=False)
    before = path.read_bytes()
    yield path
    assert path.read_bytes() == before


def exported(path, frame=None):
    """The errors of its keyframes against the truth, in the true frame or another."""
    export(path, out := path.parent / f"{path.stem}_export")
    poses = read_trajectory(out / "keyframes.txt")
    truth = TRUTH[[stamp // SECOND - DAY for stamp in poses.stamps]]
    truth = truth if frame is None else frame @ truth
    return np.abs(np.array([*map(from_numbers, poses.numbers)]) - truth).max(axis=(1, 2))


def test_info_shows_dates_robots_extent_and_what_is_joined(site):
    facts = json.loads(bovw("map", "info", site, "--json").stdout)
    first, second = facts["sessions"]
    assert (first["robot"], first["start"], facts["robots"]) == (
        "ada",
        "2027-01-15T08:00:00Z",
        ["ada"],
    )
    assert facts["joined_sessions"] == [[0, 1]] and facts["loops"]["used"] > 5
    assert facts["extent_metres"] == pytest.approx([18, 18, 0], abs=1.5)
    assert (facts["pictures"], facts["keyframes"]) == (
        first["keyframes"],
        first["keyframes"] + second["keyframes"],
    )
    assert "robot 'ada', 2027-01-15T08:00:00Z to" in bovw("map", "info", site).stdout


def test_export_writes_poses_graph_and_loops_and_overwrites_only_its_own(site, tmp_path):
    errors = exported(site)
    assert len(errors) == info(site)["keyframes"] and errors.max() < 0.15
    for _ in range(2):
        bovw("map", "export", site, "--out", tmp_path)
    loops, graph = rows(tmp_path / "loops.csv"), read_g2o(tmp_path / "graph.g2o")
    assert len(graph.loops) == sum(loop["state"] == "used" for loop in loops) > 5
    assert all(
        abs(float(r["query_stamp"]) - float(r["match_stamp"]) - LAP) < 9
        for r in loops
        if r["match_session"] == "0"
    )
    assert "holds other files" in bovw("map", "export", site, "--out", site.parent, code=1).stderr


def test_edit_without_changes_copies_the_keyframes(site, tmp_path):
    edit(site, tmp_path / "a.map")
    old, new = all_rows(site), all_rows(tmp_path / "a.map")
    assert all(old[table] == new[table] for table in old if table != "solutions")


def test_removing_a_session_keeps_the_frame(site, tmp_path):
    bovw("map", "edit", site, "--out", path := tmp_path / "a.map", "--remove-session", 0)
    assert [session["session"] for session in info(path)["sessions"]] == [1]
    assert exported(path).max() < 0.15
    frames = range(2 * LAP + 30, 2 * LAP + 38)
    assert driven(frames, ELSEWHERE @ TRUTH[frames], map_file=str(path)).errors[-1] < 0.2


def test_rejecting_loops_removes_them_and_what_they_joined(site, tmp_path):
    export(site, tmp_path / "all")
    ids = [int(loop["id"]) for loop in rows(tmp_path / "all/loops.csv")]
    bovw("map", "edit", site, "--out", tmp_path / "a.map", "--reject-loop", ids[1])
    export(tmp_path / "a.map", tmp_path / "one")
    assert [int(loop["id"]) for loop in rows(tmp_path / "one/loops.csv")] == [ids[0], *ids[2:]]
    edit(site, tmp_path / "b.map", loops=ids[1:])
    assert info(tmp_path / "b.map")["joined_sessions"] == [[0], [1]]
    assert export(tmp_path / "b.map", tmp_path / "two")["others"] > 0
    assert (tmp_path / "two/unjoined_1.txt").read_text()


@pytest.mark.parametrize("count", [28, 3 * LAP], ids=["one session", "all"])
def test_the_users_own_poses_give_the_map_their_frame(site, tmp_path, count):
    stamps = [(DAY + n) * SECOND for n in range(count)]
    write_trajectory(poses := tmp_path / "slam.txt", stamps, ELSEWHERE @ TRUTH[:count])
    bovw("map", "edit", site, "--out", path := tmp_path / "a.map", "--poses", poses)
    frames = range(2 * LAP + 5, 2 * LAP + 12)
    fix = driven(frames, TRUTH[frames], map_file=str(path), start=DAY + frames[0]).fixes[-1]
    assert fix.map_T_body == pytest.approx(ELSEWHERE @ TRUTH[frames[-1]], abs=0.1)
    errors = exported(path, ELSEWHERE)
    assert errors[:4].max() < 1e-6 and errors.max() < 0.15


def test_poses_make_a_map_without_odometry_fit_for_localising(tmp_path):
    with LoopDetector(Config(map_file=str(tmp_path / "a.map"))) as detector:
        for n in range(15):
            sensors = Sensors(SMALL, view(n)[1], body_T_camera=drive.BODY_T_CAMERA)
            detector.process(view(n)[0], n * SECOND, sensors)
    write_trajectory(tmp_path / "slam.txt", [n * SECOND for n in range(15)], TRUTH[:15])
    edit(tmp_path / "a.map", path := tmp_path / "b.map", poses=tmp_path / "slam.txt")
    frames = range(LAP + 3, LAP + 10)
    run = driven(frames, ELSEWHERE @ TRUTH[frames], map_file=str(path), localise_only=True)
    assert run.errors[-1] < 0.1


def test_poses_without_stamps_need_every_frame_and_keep_their_formats_axes(tmp_path):
    with LoopDetector(Config(map_file=str(path := tmp_path / "a.map"))) as detector:
        with pytest.raises(BovwError, match="has no keyframes"):
            (poses := tmp_path / "tartan_air.txt").write_text("0 0 0 0 0 0 1\n" * 3)
            edit(path, tmp_path / "b.map", poses=poses)
        for n in range(4):
            detector.process(picture(n), n * SECOND)
    with pytest.raises(BovwError, match="it has 3, and the map has a keyframe from frame 3"):
        edit(path, tmp_path / "b.map", poses=poses)
    poses.write_text("".join(f"{n} 0 0 0 0 0 1\n" for n in range(4)))
    edit(path, tmp_path / "b.map", poses=poses)
    export(tmp_path / "b.map", tmp_path / "out")
    last = from_numbers(read_trajectory(tmp_path / "out/keyframes.txt").numbers[-1])
    assert last[:3, 3] == pytest.approx([3, 0, 0]) and last[:3, 2] == pytest.approx([1, 0, 0])


def test_a_robot_that_only_revisits_is_named(tmp_path):
    with LoopDetector(Config(map_file=str(path := tmp_path / "a.map"))) as detector:
        for robot in ("ada", "bo"):
            begin_own_sessions(detector.store, robot)
            detector.process(picture(0), 0, robot=robot)
    facts = info(path)
    assert [(s["robot"], s["keyframes"]) for s in facts["sessions"]] == [("ada", 1), ("bo", 0)]
    assert facts["robots"] == ["ada", "bo"]
    write_map_view(path, tmp_path / "a.html")
    assert read_slot(tmp_path / "a.html", "map")["facts"]["sessions"] == facts["sessions"]


def test_edits_that_make_no_sense_are_refused(site, tmp_path):
    write_trajectory(poses := tmp_path / "slam.txt", [0, SECOND], TRUTH[:2])
    mapped(same_stamps := tmp_path / "same.map", range(3))
    mapped(same_stamps, range(20, 23))
    for path, changes, message in (
        (site, {"sessions": [7]}, "no session 7"),
        (site, {"sessions": [0, 1]}, "no keyframe left"),
        (site, {"loops": [999]}, "no loop 999"),
        (site, {"poses": poses}, "no pose at the stamp of any keyframe"),
        (same_stamps, {"poses": poses}, "session 0 or of session 1"),
    ):
        with pytest.raises(BovwError, match=message):
            edit(path, tmp_path / "out.map", **changes)
    with pytest.raises(BovwError, match="never overwritten"):
        edit(site, site)
    with pytest.raises(BovwError, match="SQLite keeps files"):
        edit(site, site.with_name(site.name + "-wal"))
    assert not list(tmp_path.glob("out*"))


def test_merging_aligns_the_maps_and_keeps_their_own_loops(site, tmp_path):
    frames = range(2 * LAP - 15, 2 * LAP + 10)
    mapped(other := tmp_path / "other.map", frames, ELSEWHERE @ ELSEWHERE, start=DAY + frames[0])
    mapped(other, range(2 * LAP, 2 * LAP + 6), start=DAY + 2 * LAP)
    loops, sessions = merge([site, other], both := tmp_path / "both.map")
    facts, errors = info(both), exported(both)
    assert facts["joined_sessions"] == [[0, 1, 2, 3]] and len(sessions) == 4
    own = sum(sum(info(path)["loops"].values()) for path in (site, other))
    assert sum(facts["loops"].values()) == own + sum(loop.pose.kind != "none" for loop in loops)
    assert len(errors) == facts["keyframes"] and errors.max() < 0.2


def test_maps_of_different_networks_are_not_merged(site, tmp_path):
    for name in "ab":
        with LoopDetector(Config(map_file=shutil.copy(site, str(tmp_path / name)))) as detector:
            detector.store.record(notes={"model": name})
    with pytest.raises(BovwError, match="made with model b, not a"):
        merge([tmp_path / "a", tmp_path / "b"], tmp_path / "c")


def test_pictures_are_kept_only_on_request(site):
    with read_map(site) as file:
        pictures = {k.frame.session: k.picture for k, *_ in file.keyframes()}
    assert pictures[1] is None and len(pictures[0]) < 8000
    assert cv2.imdecode(np.frombuffer(pictures[0], np.uint8), cv2.IMREAD_COLOR).shape == (
        120,
        160,
        3,
    )
