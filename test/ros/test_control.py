"""Parameters, services and shutdown."""

import os
import signal
import sys

import pytest
from loop_closure_bovw_msgs.srv import SaveMap
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from robot import image_message
from std_srvs.srv import Trigger
from support import ROOT, picture

from loop_closure_bovw.config import PARAMETERS
from loop_closure_bovw.maps.reader import read_map

MAIN = "from loop_closure_bovw.ros.main import main; main()"
TOUR = [picture(n) for n in range(6)]


def test_thresholds_change_while_running_and_the_rest_are_read_only(robot):
    def accepted(name, value):
        change = [Parameter(name, value=value).to_parameter_msg()]
        return robot.call(SetParameters, "set_parameters", parameters=change).results[0].successful

    robot.start("--params-file", ROOT / "config/default.yaml", slam_voxel_size=0.1)
    assert "not this node's: slam_voxel_size" in robot.log
    described = robot.call(DescribeParameters, "describe_parameters", names=list(PARAMETERS))
    assert [d.description for d in described.descriptors] == [
        p.meaning for p in PARAMETERS.values()
    ]
    assert not accepted("max_features", 500)
    assert not accepted("min_confidence", 1.5)
    assert not accepted("min_confidence", "high")

    camera = robot.publisher()
    robot.play(camera, TOUR)
    assert accepted("min_confidence", 1)
    assert "min_confidence is 1" in robot.show(camera, image_message(TOUR[0], 10)).reason
    assert accepted("min_confidence", 0.5)
    assert robot.show(camera, image_message(TOUR[1], 11)).loop


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"min_confidense": 0.7}, "the nearest is min_confidence"),
        ({"min_inliers": 2}, "min_inliers must be between"),
        ({"mask_file": "/nowhere.png"}, "/nowhere.png is missing"),
    ],
)
def test_bad_parameters_stop_it_with_their_cause(robot, parameters, cause):
    robot.launch(**parameters)
    assert robot.stop(None) == 1
    assert cause in robot.log
    assert "Traceback" not in robot.log


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_services_work_and_a_signal_leaves_one_whole_map_file(robot, tmp_path, number):
    robot.start(map_file=tmp_path / "a.map")
    camera = robot.publisher()
    robot.play(camera, TOUR[:3])
    assert robot.call(Trigger, "pause").success
    camera.publish(image_message(TOUR[3], 4))
    robot.until(lambda: robot.health["received"] == "4")
    robot.call(Trigger, "resume")
    assert robot.call(SaveMap, "save_map", path=str(tmp_path / "copy.map")).success
    assert not robot.call(SaveMap, "save_map", path=str(tmp_path / "copy.map")).success
    robot.call(Trigger, "reset")
    assert robot.show(camera, image_message(TOUR[4], 5)).frame.session == 1

    assert robot.stop(number) == 0
    assert "Traceback" not in robot.log
    for name, keyframes in (("a.map", 4), ("copy.map", 3)):
        with read_map(tmp_path / name) as file:
            assert file.keyframe_count == keyframes
    assert len(list(tmp_path.glob("*.map*"))) == 2


def test_frames_are_processed_while_the_map_is_saved(robot, tmp_path):
    gate = tmp_path / "gate"
    os.mkfifo(gate)  # the copy starts only once the test opens this
    slow = (
        "from loop_closure_bovw.detector import LoopDetector as D; save = D.save_copy; "
        f"D.save_copy = lambda *a: (open({str(gate)!r}).read(), save(*a))"
    )
    robot.start(executable=(sys.executable, "-c", f"{slow}; {MAIN}"))
    camera, client = robot.publisher(), robot.node.create_client(SaveMap, "loop_closure/save_map")
    robot.until(client.service_is_ready)
    reply = client.call_async(SaveMap.Request(path=str(tmp_path / "copy.map")))
    with gate.open("w"):
        assert len(robot.play(camera, TOUR[:3])) == 3
        assert robot.call(Trigger, "reset").success and not reply.done()
    robot.until(reply.done)
    assert reply.result().success and (tmp_path / "copy.map").is_file()


def test_a_dead_worker_is_an_error(robot):
    broken = "from loop_closure_bovw.inputs import frames; del frames.eight_bit"
    robot.start(executable=(sys.executable, "-c", f"{broken}; {MAIN}"))
    robot.publisher().publish(image_message(TOUR[0], 1))
    assert robot.stop(None) == 1
    assert "The detector has died" in robot.log
