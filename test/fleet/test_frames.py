"""Robots whose routes have met share one map frame."""

import numpy as np
import pytest
from drives import LAP, TRUTH, driven
from graphs import ELSEWHERE

from loop_closure_bovw.offline.map_graph import info
from loop_closure_bovw.offline.rendering import drive


def error(robot, origin=None):
    truth = TRUTH[robot.outcomes[-1].frame.position]
    truth = truth if origin is None else origin @ truth
    return np.linalg.norm((robot.fixes[-1].map_T_body - truth)[:3, 3])


def test_a_robot_has_its_own_frame_until_it_meets_another_and_then_keeps_theirs(site, tmp_path):
    settings = {"correct_drift": True, "map_file": str(tmp_path / "b.map")}
    site.serve(map_file=str(tmp_path / "site.map"))
    a = site.robot("a", correct_drift=True).drive(range(12))
    b = site.robot("b", origin=ELSEWHERE, clock=10**6, **settings).drive(range(38, 44))
    assert error(b, ELSEWHERE) < 1e-6
    b.drive(range(44, LAP + 8))
    assert error(b) < 0.1 and error(a.drive([12])) < 0.1
    path = b.graph.path(b.outcomes[0].frame.session)
    assert path["map_T_body"] == pytest.approx(TRUTH[path["position"]], abs=0.2)

    site.settle()
    site.stop_server()
    b.stop()
    assert error(site.robot("b", **settings).drive(range(40, 46))) < 0.2  # with no server
    assert info(tmp_path / "site.map")["loops"]["used"] > 4
    frames, alone = range(40, 45), {"map_file": str(tmp_path / "site.map"), "localise_only": True}
    assert driven(frames, ELSEWHERE @ TRUTH[frames], **alone).errors[-1] < 0.2


def test_two_that_meet_share_a_frame_without_the_first_robot(site):
    site.serve().robot("first").drive(range(30, 34))
    b = site.robot("b", origin=ELSEWHERE, correct_drift=True).drive(range(8))
    c = site.robot("c", correct_drift=True).drive(range(LAP, LAP + 9))
    assert error(c, ELSEWHERE) < 0.1 and error(b, ELSEWHERE) < 1e-6
    assert [robot.joined for robot in site.server.robots(site.now)] == [["c"], ["b"], []]


def test_a_robots_own_loops_correct_the_shared_map(site):
    frames = range(LAP + 10)
    way = np.array(drive.drifted(list(TRUTH[frames])))
    site.serve().robot("a").drive(frames, way)
    b = site.robot("b", origin=ELSEWHERE, correct_drift=True).drive(range(LAP + 40, LAP + 48))
    assert error(b) < 0.6 < 1.5 < np.linalg.norm((way[47] - TRUTH[47])[:3, 3])
