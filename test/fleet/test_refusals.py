"""What the server refuses, it refuses with a reason, and the other robots carry on."""

import json
import zlib
from dataclasses import replace

import numpy as np
import pytest
from drives import LAP

from loop_closure_bovw import BovwError, Config
from loop_closure_bovw.fleet import entries
from loop_closure_bovw.fleet.packing import pack, unpack
from loop_closure_bovw.fleet.server import Server


def spoilt(table, **values):
    return lambda data: pack((rows := unpack(data)) | {table: rows[table] | values})


def more_descriptors(data):
    view = unpack(data)["view"]
    return spoilt("view", descriptors=view["descriptors"] + bytes(3200))(data)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda data: data[:-9], "cut short"),
        (lambda _: bytes(2 * 10**6), "larger than the limit of 1000 kB"),
        (lambda _: zlib.compress(bytes(10**7)), "larger than the limit of 1000 kB"),
        (more_descriptors, "descriptors, and max_features allows 1200"),
        (spoilt("view", levels=b"\0"), "malformed"),
        (spoilt("view", width=100), "corner outside its image"),
        (spoilt("view", odom_T_body=np.full(16, np.nan).tobytes()), "not a 4x4 matrix"),
        (spoilt("vertices", odom_T_body=bytes(128)), "pose graph is unsound"),
    ],
)
def test_a_bad_frame_is_refused_and_the_next_are_taken(site, caplog, monkeypatch, spoil, reason):
    robot, encode = site.serve().robot("a"), entries.encode
    robot.drive([0])
    site.settle()
    with monkeypatch.context() as patch:
        patch.setattr(entries, "encode", lambda entry: spoil(encode(entry)))
        robot.drive([10])
    robot.drive([20])
    site.settle()
    assert site.keys == [robot.keys[0], robot.keys[2]]
    (told,) = [line for line in caplog.messages if line.startswith("The server says")]
    assert reason in told and site.server.robots(site.now)[0].refused == 1


def test_other_settings_and_a_name_in_use_are_refused_while_the_rest_carry_on(site):
    a = site.serve().robot("a").drive(range(4))
    twin, other = site.robot("a"), site.robot("c", max_features=400).drive(range(2))
    twin.drive(range(20, 28))
    b = site.robot("b").drive(range(LAP, LAP + 4))
    site.exchange(6)
    assert "The name a is in use" in twin.member.trouble(site.now)
    assert "max_features 400, and the server's map has 800" in other.member.trouble(site.now)
    assert b.loops and site.keys == sorted(a.keys + b.keys)
    a.stop()
    site.exchange(20)
    assert site.keys == sorted(a.keys + b.keys + twin.keys)


def test_the_first_network_is_the_maps_and_other_releases_are_refused(site):
    site.serve().robot("a")
    site.exchange()
    report, room = site.sent[0], site.detector.map_status.capacity

    def refusal(network=None, **fields):
        settings = json.dumps(json.loads(report.settings) | {"network": network})
        return site.server.answer(replace(report, **{"settings": settings} | fields), 1).refusal

    assert not refusal(["small", "1"]) and not refusal()
    assert site.detector.map_status.capacity < room
    assert "made with deep_model small, and base has other" in refusal(["base", "2"])
    assert "protocol 7" in refusal(protocol=7)
    assert "list of settings is malformed" in refusal(settings="[")
    assert "printable" in refusal(robot="a\nb")


def test_a_robot_stays_with_one_of_two_servers(site, caplog):
    robot, first = site.serve().robot("a"), site.server
    site.exchange(3)
    second, site.server = Server(type(site.detector)(Config())), first
    for frame in range(4):
        robot.drive([frame]).inbox.append(second.answer(site.sent[-1], site.now))
    assert (second.frames, "Two servers answer" in caplog.text) == (0, True)
    assert site.keys == robot.keys


def test_a_robot_that_stores_nothing_cannot_join(site, tmp_path):
    site.robot("a", map_file=str(tmp_path / "a.map")).stop()
    with pytest.raises(BovwError, match="localise_only"):
        site.robot("a", map_file=str(tmp_path / "a.map"), localise_only=True)


def test_a_keyframe_is_small_and_holds_no_picture(site):
    site.serve().robot("a", store_pictures=True).drive(range(5))
    sent = [report.frame for report in site.sent if report.frame]
    assert 30_000 < max(map(len, sent)) < 47_000
    assert not any("picture" in unpack(frame)["view"] for frame in sent)
