"""The package as users get it: from a wheel, from a git URL and from a colcon workspace."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from support import BIN, ROOT

CHECK = """
import loop_closure_bovw.offline.report as report, pathlib
from loop_closure_bovw import LoopDetector
LoopDetector()
print(pathlib.Path(report.__file__).with_name("report.js").resolve(strict=True))
"""


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """A copy of the sources, without environments and build products."""
    left_out = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "bovw_demo", "build")
    return shutil.copytree(ROOT, tmp_path / "src/loop_closure_bovw", ignore=left_out)


def check(prefix, scripts, site):
    away = {"cwd": prefix, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert output(sys.executable, "-c", CHECK, **away).startswith(str(site))
    assert "min_confidence" in output(scripts / "bovw", "params", **away)
    assert (scripts / "loop_closure_node").is_file() and (scripts / "loop_closure_server").is_file()
    assert (prefix / "share/loop_closure_bovw/launch/loop_closure.launch.py").is_file()
    assert (prefix / "share/loop_closure_bovw/config/default.yaml").is_file()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_it(checkout, tmp_path, source):
    pip, alone = (sys.executable, "-m", "pip"), ("--no-deps", "--no-index", "--no-build-isolation")
    if source == "wheel":
        output(*pip, "wheel", *alone, "-w", tmp_path, checkout)
        (what,) = tmp_path.glob("*.whl")
    else:
        git = "git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.org"
        for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
            output(*git, *step)
        what = f"git+{checkout.as_uri()}"
    target = tmp_path / "site"
    output(*pip, "install", *alone, "--no-compile", "--target", target, what)
    check(target, target / "bin", target)


def test_colcon_finds_both_packages_and_builds_ours(checkout, tmp_path):
    (tmp_path / "src/loop_closure_bovw_msgs").symlink_to("loop_closure_bovw/interfaces")
    names = output(BIN / "colcon", "list", "--topological-order", "--names-only", cwd=tmp_path)
    assert names.split() == ["loop_closure_bovw_msgs", "loop_closure_bovw"]
    output(BIN / "colcon", "build", "--packages-ignore", "loop_closure_bovw_msgs", cwd=tmp_path)
    prefix = tmp_path / "install/loop_closure_bovw"
    site = sysconfig.get_path("purelib", "posix_prefix", {"base": prefix})
    check(prefix, prefix / "lib/loop_closure_bovw", site)
    sourced = output("bash", "-c", ". install/setup.bash && command -v bovw", cwd=tmp_path)
    assert sourced.strip() == str(prefix / "lib/loop_closure_bovw/bovw")
