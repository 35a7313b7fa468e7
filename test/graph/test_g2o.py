from dataclasses import replace

import numpy as np
import pytest
from graphs import ELSEWHERE, edge, true_loops, vertices

from loop_closure_bovw import BovwError
from loop_closure_bovw.geometry.pose import from_numbers
from loop_closure_bovw.graph.consensus import solve
from loop_closure_bovw.graph.g2o import read_g2o, write_g2o
from loop_closure_bovw.graph.graph import DIRECTION, Graph
from loop_closure_bovw.offline.rendering import drive

TRUTH = np.array(drive.laps(1.3))


def test_information_is_over_the_quaternion_and_reads_back(tmp_path):
    information = 10 * np.eye(6)
    information[0, 5] = information[5, 0] = 1
    loop = edge(0, 2, from_numbers([1, 2, 3, 0, 0, 1, 1]))
    loop = loop._replace(covariance=np.linalg.inv(information))
    write_g2o(path := tmp_path / "graph.g2o", Graph().extended(vertices(TRUTH[:3]), [loop]))
    upper = [float(field) for field in path.read_text().splitlines()[-1].split()[10:]]
    assert (upper[0], upper[5], upper[-1]) == pytest.approx((10, 2, 40))
    (back,) = read_g2o(path).loops
    assert back["covariance"] == pytest.approx(loop.covariance)
    assert back["match_T_query"] == pytest.approx(loop.match_T_query)


@pytest.mark.parametrize("leading", [0, 40])
@pytest.mark.parametrize("held", [0, 1])
def test_a_graph_from_its_file_breaks_where_odometry_does_and_solves_alike(tmp_path, leading, held):
    way = np.array(drive.drifted(list(TRUTH)))
    ends = vertices(way[:90]) + vertices(ELSEWHERE @ way[90:], stretch=1, first=90)
    loops = true_loops(TRUTH, [(n, n + 100) for n in range(30)])
    step = np.linalg.inv(TRUTH[26]) @ TRUTH[129]
    step[:3, 3] /= np.linalg.norm(step[:3, 3])
    graph = Graph().extended(ends, [*loops[:-1], edge(26, 129, step, DIRECTION)])
    graph.vertices["held"][:90] = held
    write_g2o(tmp_path / "graph.g2o", graph, leading)
    back = read_g2o(tmp_path / "graph.g2o")
    assert np.flatnonzero(back.begins).tolist() == [0, leading or 90]
    assert sorted(back.loops["kind"]) == sorted(graph.loops["kind"])
    expected = np.roll(solve(replace(graph), final=True).poses, leading, axis=0)
    assert solve(back, final=True).poses == pytest.approx(expected, abs=0.01)


VERTICES = "VERTEX_SE3:QUAT 0 0 0 0 0 0 0 1\nVERTEX_SE3:QUAT 1 0 0 0 0 0 0 1\n"
INFORMATION = " ".join(map(str, np.eye(6)[np.triu_indices(6)]))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("VERTEX_SE3:QUAT 2 0 0", "has 3 values instead of 8"),
        ("VERTEX_SE3:QUAT 1 0 0 0 0 0 0 1", "repeats a number"),
        ("VERTEX_SE3:QUAT 2 nan 0 0 0 0 0 1", "not a number"),
        ("VERTEX_SE3:QUAT 2 0 0 0 0 0 0 0", "quaternion of zero"),
        ("VERTEX_SE2 2 0 0 0", "only 3D poses"),
        (f"EDGE_SE3:QUAT 0 7 0 0 0 0 0 0 1 {INFORMATION}", "no vertex"),
        ("EDGE_SE3:QUAT 0 1 0 0 0 0 0 0 1" + " 0" * 21, "not positive definite"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (tmp_path / "graph.g2o").write_text(VERTICES + line)
    with pytest.raises(BovwError, match=f"line 3: .*{message}"):
        read_g2o(tmp_path / "graph.g2o")
