"""The pose graph on made-up odometry and loops."""

from dataclasses import replace

import numpy as np
import pytest
from graphs import DEVIATIONS, ELSEWHERE, FALSE, city, edge, false_run, true_loops, vertices
from scipy.linalg import expm

from loop_closure_bovw.geometry.pose import UNKNOWN, adjoint, from_numbers, inverse, moved_by
from loop_closure_bovw.graph import lie
from loop_closure_bovw.graph.consensus import solve
from loop_closure_bovw.graph.graph import DIRECTION, MAP_PART, ROTATION, Graph
from loop_closure_bovw.maps.keyframe import IDS_PER_SESSION as SECOND_SESSION
from loop_closure_bovw.maps.records import Records
from loop_closure_bovw.offline.rendering import drive

TRUTH = np.array(drive.laps(1.5))
REVISIT = true_loops(TRUTH, [(n, n + 100) for n in range(50)])


def lap(loops=REVISIT, drift=0.004, seed=0):
    return Graph().extended(vertices(drive.drifted(list(TRUTH), seed, drift)), loops)


def error(graph, truth=TRUTH):
    return np.linalg.norm((graph.poses - truth[graph.vertices["position"]])[:, :3, 3], axis=1).max()


def one_by_one(graph):
    known = replace(graph, loops=graph.loops[:0])
    for loop in graph.loops:
        known = solve(replace(known, loops=np.append(known.loops, loop)))
    return known


def replaced(loops, false):
    return list(({loop.query: loop for loop in [*loops, *false]}).values())


def test_batched_transforms_agree_with_the_matrix_exponential():
    steps = np.random.default_rng(0).normal(size=(20, 6)) * np.logspace(-9, 0, 20)[:, None]
    for step, pose, change in zip(steps, lie.exp(steps), adjoint(lie.exp(steps)), strict=True):
        twist = np.block([[np.cross(np.eye(3), step[3:]), step[:3, None]], [np.zeros((1, 4))]])
        assert pose == pytest.approx(expm(twist), abs=1e-9)
        assert change == pytest.approx(adjoint(pose))
    assert lie.log(lie.exp(steps)) == pytest.approx(steps, abs=1e-9)


@pytest.mark.parametrize("drift", [0.004, 0.025])
def test_loops_correct_the_drift_even_of_bad_odometry(drift):
    solved = solve(graph := lap(drift=drift), final=True)
    assert error(solved) < error(graph) / 8
    assert solved.used.all() and not solved.cuts
    assert solved.poses[0] == pytest.approx(TRUTH[0], abs=1e-6)


def test_a_steady_turn_of_the_odometry_is_taken_out_also_past_the_last_loop():
    truth = np.array(drive.laps(1.5))
    graph = Graph().extended(
        vertices(drive.drifted(list(truth), per_metre=0.008)),
        true_loops(truth, [(n, n + 100) for n in range(0, 20, 2)]),
    )
    live, final = (
        np.linalg.norm((solve(graph, final).poses - truth)[-1, :3, 3]) for final in (False, True)
    )
    assert final < live / 2


def test_the_next_session_does_not_put_the_steady_turn_back_into_the_map():
    saved = solve(lap(REVISIT[:20:2], drift=0.008), final=True)
    joining = true_loops(TRUTH, [(n, SECOND_SESSION + n) for n in range(4)])
    live = solve(saved.extended(vertices(ELSEWHERE @ TRUTH[:4], session=1), joining))
    assert live.used.all() and error(live) < 1.2 * error(saved)


def test_without_loops_the_odometry_stays_as_it_is():
    assert solve(graph := lap([])).poses == pytest.approx(graph.poses, abs=1e-7)


def test_poses_far_from_the_origin_lose_nothing():
    far, near = from_numbers([6e5, 5e6, 300, 0, 0, 0.6, 0.8]), lap()
    solved = solve(Graph().extended(vertices(far @ near.poses), REVISIT))
    assert inverse(far) @ solved.poses == pytest.approx(solve(near).poses, abs=1e-3)


@pytest.mark.parametrize("length", [1, 5])
@pytest.mark.parametrize("seed", range(4))
def test_a_fifth_of_false_loops_is_set_aside(length, seed):
    rng = np.random.default_rng(seed)
    queries = 100 + length * rng.choice(50 // length, 10 // length, replace=False)
    runs = [false_run(TRUTH, (q + rng.integers(8, 85)) % 95, q, length) for q in queries]
    graph = lap(replaced(REVISIT, [loop for run in runs for loop in run]), seed=seed)
    true = graph.loops["inliers"] != FALSE
    clean = solve(replace(graph, loops=graph.loops[true]))
    for solved in (solve(graph), one_by_one(graph)):
        assert (solved.used == true).all()
        assert solved.poses == pytest.approx(clean.poses, abs=0.02)


def test_a_false_run_that_came_first_is_set_aside_in_hindsight():
    loops = [*false_run(TRUTH, 2, 95, 5), *REVISIT[:12]]
    believed = one_by_one(lap(loops[:5]))
    assert believed.used.all() and error(believed) > 2
    assert one_by_one(lap(loops)).used.tolist() == [False] * 5 + [True] * 12


@pytest.mark.parametrize("kind", [ROTATION, DIRECTION])
def test_loops_that_are_not_metric_add_what_they_measure(kind):
    loops = []
    for n in range(40):
        step = inverse(TRUTH[n] @ drive.BODY_T_CAMERA) @ TRUTH[n + 103] @ drive.BODY_T_CAMERA
        step[:3, 3] *= (kind == DIRECTION) / np.linalg.norm(step[:3, 3])
        variances = DEVIATIONS**2 + np.repeat((UNKNOWN * (kind == ROTATION), 0), 3)
        loop = edge(n, n + 103, step, kind)._replace(
            match_T_query=step, covariance=np.diag(variances)
        )
        loops.append(
            loop._replace(match_mounting=drive.BODY_T_CAMERA, query_mounting=drive.BODY_T_CAMERA)
        )
    solved = solve(graph := lap(loops), final=True)
    assert solved.used.all() and error(solved) < error(graph) / 3


@pytest.mark.parametrize("motion", ["gravity", "planar"])
def test_a_limited_motion_keeps_the_tilt_and_the_height_of_the_odometry(motion):
    rocking = [moved_by(pose, [0, 0, 0, 0.1 * np.sin(n), 0.1, 0]) for n, pose in enumerate(TRUTH)]
    bends = lie.exp(
        np.outer(np.arange(150), (0.004, 0, 0.002 * (motion == "gravity"), 0, 0, 0.002))
    )
    way = bends @ rocking
    ends = vertices(way[:90]) + vertices(ELSEWHERE @ way[90:], stretch=1, first=90)
    loops = true_loops(rocking, [(n, n + 100) for n in range(50)])
    solved = solve(Graph(motion=motion).extended(ends, loops))
    assert solved.poses[:, 2, :3] == pytest.approx(way[:, 2, :3], abs=1e-9)
    heights = np.abs(solved.poses[:, 2, 3] - way[:, 2, 3]).max()
    assert heights < 1e-9 if motion == "planar" else heights > 0.1
    assert solved.used.all() and (solved.parts == MAP_PART).all()


def two_sessions(loops):
    first, second = TRUTH[:100], ELSEWHERE @ drive.drifted(list(TRUTH[100:]))
    return Graph().extended(vertices(first) + vertices(second, 1, first=100), loops)


def joining(count):
    return true_loops(TRUTH, [(n, SECOND_SESSION + 100 + n) for n in range(count)])


def test_it_takes_two_loops_that_agree_to_join_sessions():
    lone = false_run(TRUTH, 60, SECOND_SESSION + 130, 1)
    for loops in (joining(1), joining(1) + lone):
        apart = solve(graph := two_sessions(loops))
        assert len(set(apart.parts)) == 2 and not apart.used.any()
        assert apart.poses == pytest.approx(graph.poses, abs=1e-6)
    joined = solve(two_sessions(joining(2) + lone))
    assert set(joined.parts) == {MAP_PART} and joined.used.tolist() == [True, True, False]
    assert joined.poses[100] == pytest.approx(TRUTH[100], abs=0.1)


def test_a_session_that_was_joined_at_the_wrong_place_moves_to_the_right_one():
    loops = replaced(joining(20), false_run(TRUTH, 60, SECOND_SESSION + 100, 5))
    solved = one_by_one(two_sessions(loops))
    assert solved.used.tolist() == [False] * 5 + [True] * 15
    assert error(solved) < 1 and not solved.cuts


@pytest.mark.parametrize("held", [0, 1])
def test_a_robot_that_was_carried_is_cut_loose_and_the_map_is_not_bent(held):
    truth = np.concatenate([TRUTH[:120], TRUTH[60:90]])
    way = np.concatenate([TRUTH[100:120], TRUTH[120] @ inverse(TRUTH[60]) @ TRUTH[60:90]])
    pairs = [(n if n < 20 else n + 40, SECOND_SESSION + 100 + n) for n in range(50)]
    ends = vertices(TRUTH[:100]) + vertices(ELSEWHERE @ way, 1, first=100)
    graph = Graph().extended(ends, true_loops(truth, pairs))
    graph.vertices["held"][:100] = held
    solved = one_by_one(graph)
    assert list(solved.cuts) == [SECOND_SESSION + 120] and solved.used.all()
    assert error(solved, truth) < 0.15

    again = Graph.of(Records(**solved.records()))
    assert (again.cuts, again.loops.tobytes()) == (solved.cuts, solved.loops.tobytes())
    assert again.vertices.tobytes() == solved.vertices.tobytes()


def test_a_cut_that_a_long_false_run_has_caused_goes_with_it():
    loops = replaced(REVISIT[:10] + REVISIT[30:], false_run(TRUTH, 60, 110, 6))
    assert one_by_one(lap(loops[:10] + loops[-6:])).cuts
    solved = one_by_one(lap(loops))
    assert not solved.cuts and (solved.used == (solved.loops["inliers"] != FALSE)).all()


def test_odometry_that_resets_before_the_robot_has_moved_does_not_give_the_map_its_frame():
    ends = vertices([ELSEWHERE] * 2) + vertices(TRUTH[2:], stretch=1, first=2)
    assert (Graph().extended(ends, []).parts == MAP_PART).tolist() == [False] * 2 + [True] * 148


def test_in_a_city_a_false_run_that_was_believed_is_found_among_the_runs_that_it_strains():
    graph, _ = city(4000, false_share=0.2)
    early, false = graph.loops["query"] < 3369, graph.loops["inliers"] == FALSE
    known, cuts = solve(replace(graph, loops=graph.loops[early])), 0
    for loop in graph.loops[~early & (graph.loops["query"] < 3650)]:
        known = solve(replace(known, loops=np.append(known.loops, loop)))
        cuts = max(cuts, len(known.cuts))
    assert (cuts, known.cuts) == (1, {})
    assert (known.used != false[: len(known.loops)]).all()


def test_a_large_graph_is_solved_on_a_skeleton_nearly_as_well():
    graph, _ = city(4000, false_share=0.2, every=2)
    quick, final = solve(graph), solve(graph, final=True)
    true = graph.loops["inliers"] != FALSE
    assert true.sum() > 300 and np.mean(final.used == true) > 0.99
    assert np.abs(graph.poses - final.poses).max() > 20 * np.abs(quick.poses - final.poses).max()
    match, query = (quick.poses[end[true][-10:]] for end in graph.ends)
    assert np.abs(lie.between(match, query) - np.eye(4)).max() < 0.1
