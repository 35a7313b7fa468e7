import numpy as np
import pytest

from loop_closure_bovw.geometry.pose import from_numbers, inverse
from loop_closure_bovw.offline.optimize import solve
from loop_closure_bovw.offline.pose_graph import Edge, read_graph
from loop_closure_bovw.offline.rendering import drive


def test_g2o_information_is_over_the_quaternion_and_reads_back(tmp_path):
    information = 10 * np.eye(6)
    information[0, 5] = information[5, 0] = 1
    edge = Edge(0, 1, from_numbers([1, 2, 3, 0, 0, 1, 1]), np.linalg.inv(information))
    upper = [float(field) for field in edge.line().split()[10:]]
    assert (upper[0], upper[5], upper[-1]) == pytest.approx((10, 2, 40))

    vertices = "".join(f"VERTEX_SE3:QUAT {n} 0 0 0 0 0 0 1\n" for n in (0, 1))
    (tmp_path / "graph.g2o").write_text(vertices + edge.line())
    (back,) = read_graph(tmp_path / "graph.g2o")[1]
    assert back.covariance == pytest.approx(edge.covariance)
    assert back.start_T_end == pytest.approx(edge.start_T_end)


def test_true_loops_correct_the_drift_and_a_false_one_does_not_bend_the_map():
    truth = drive.laps(1.3)
    way, spread = drive.drifted(truth), np.diag([1e-3] * 3 + [1e-4] * 3)
    edges = [Edge(n, n + 1, inverse(way[n]) @ way[n + 1], spread) for n in range(129)]
    edges += [Edge(n, n + 100, inverse(truth[n]) @ truth[n + 100], spread) for n in range(0, 30, 3)]
    solved = solve(dict(enumerate(way)), [*edges, Edge(20, 70, np.eye(4), spread)])
    before, after = (np.abs(np.subtract(p, truth)).max() for p in (way, list(solved.values())))
    assert after < before / 4
