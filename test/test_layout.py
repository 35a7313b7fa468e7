"""Imports point inward, and only ros/ knows ROS."""

import ast
import subprocess
import sys
from importlib.util import resolve_name

import pytest
from support import ROOT

PACKAGE = ROOT / "loop_closure_bovw"
OUTER = {"cli", "ros", "offline", "recordings", "patches", "inputs"}
INNER = {"kernels", "features", "retrieval", "geometry", "maps", "config"}
CORE = {"detector", "recognition", "outcome"}
ROS = ("rclpy", "_msgs", "_srvs", "_interfaces", "cv_bridge", "message_filters")


def imports(path):
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", sorted({p.stem for p in PACKAGE.glob("[a-z]*")} - {"ros", "py"}))
def test_imports_point_inward(part):
    files = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    names = [name.split(".") for file in files for name in imports(file)]
    ours = {name[1] for name in names if name[0] == PACKAGE.name}
    assert "ros" not in ours
    assert not [name for name in names if name[0].endswith(ROS)]
    if part not in OUTER:
        assert not ours & OUTER
        assert not {"time", "sys", "click", "tqdm"} & {name[0] for name in names}
    if part in INNER:
        assert not ours & CORE


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("cli", {"numpy", "numba", "cv2"}), ("detector", {"sklearn", "matplotlib"})],
)
def test_heavy_libraries_are_imported_late(module, heavy):
    code = f"import sys, loop_closure_bovw.{module}; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
