import cv2
from winter import STEPS, check_winter, walk, winter_walk


def test_the_node_says_which_recogniser_found_a_loop(robot, model):
    robot.start(deep_model=model)
    winter = [cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) for image in winter_walk()]
    robot.play(robot.publisher(), [*walk(), *winter])
    stamps = [(loop.query.stamp.sec, loop.match.stamp.sec) for loop in robot.loops]
    check_winter([(query - STEPS, match) for query, match in stamps])
    assert {loop.recogniser for loop in robot.loops} == {"network"}
