"""What reaches the node, and what it says when nothing does."""

import signal

import cv2
import pytest
from robot import BEST_EFFORT, header, image_message
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Float64MultiArray, Header
from support import DATA, bovw, lap_images, needs_data, picture, rows, write_images

from loop_closure_bovw import Config
from loop_closure_bovw.recordings.opening import open_recording

TOUR = [picture(n) for n in (0, 1, 2, 3, 4, 5, 0)]


@pytest.mark.parametrize("source", ["rendered", pytest.param("rtabmap_samples", marks=needs_data)])
def test_the_node_publishes_the_loops_that_replay_marks(robot, tmp_path, source):
    folder = (
        write_images(tmp_path / "images", lap_images()) if source == "rendered" else DATA / source
    )
    bovw("replay", folder, "--out", tmp_path / "run", "--set", "publish_interval_seconds=2")
    marked = [row for row in rows(tmp_path / "run/loops.csv") if row["published"] == "true"]
    stamps = robot.listen(Float64MultiArray, "lio_loop/loop_closure_detection")
    robot.start(publish_interval_seconds=2, use_sim_time="true")
    camera = robot.publisher()
    for frame in open_recording(folder, Config()).frames():
        encoding = "bgr8" if frame.image.ndim == 3 else "mono8"
        robot.show(camera, image_message(frame.image, frame.stamp_ns / 1e9, encoding))
    robot.until(lambda: len(robot.loops) == len(stamps) == len(marked) > 5)

    for number, (loop, pair, row) in enumerate(zip(robot.loops, stamps, marked, strict=True)):
        expected = [float(row["query_stamp"]), float(row["match_stamp"])]
        assert [loop.query.stamp.sec, loop.match.stamp.sec] == list(pair.data) == expected
        assert (loop.loop_number, loop.inliers, loop.match.frame_id) == (
            number,
            int(row["inliers"]),
            "camera",
        )
    assert "publish_interval_seconds = 2.0" in robot.log


def test_it_names_the_silence_then_follows_late_and_restarted_cameras(robot):
    robot.node.create_publisher(Image, "/usb_cam/image_raw", 1)
    robot.start()
    robot.said("No publisher on /image. Image topics that do exist: /usb_cam/image_raw.")

    camera = robot.publisher(qos=BEST_EFFORT)
    robot.play(camera, TOUR[:2])
    robot.node.destroy_publisher(camera)
    camera = robot.publisher()
    robot.said("/image (Image, reliable)")
    camera.publish(image_message(TOUR[2], 3))
    robot.node.destroy_publisher(camera)

    camera = robot.publisher(CompressedImage, "image/compressed")
    for n, image in enumerate(TOUR[2:], 4):
        data = cv2.imencode(".jpg", image)[1].tobytes()
        outcome = robot.show(camera, CompressedImage(header=header(n), format="jpeg", data=data))
    assert outcome.loop and outcome.candidates[0].match.stamp.sec == 1
    assert "/image/compressed (CompressedImage, reliable)" in robot.log


def test_it_names_a_qos_clash(robot):
    robot.start(reliability="reliable")
    robot.publisher(qos=BEST_EFFORT, listeners=0)
    robot.until(lambda: "QoS clash on /image" in robot.health["message"])
    assert "QoS clash on /image" in robot.log


def test_malformed_messages_and_odd_stamps_do_not_stop_it(robot):
    robot.start()
    camera = robot.publisher()
    assert robot.show(camera, image_message(picture(9), 0)).stored
    robot.play(camera, TOUR[:3], start=100)
    for n in range(30):
        message = image_message(TOUR[0][:80, :80], 103)
        setattr(message, *[("encoding", "h264"), ("height", 90 + n), ("width", 10**9)][n % 3])
        assert robot.show(camera, message).stage == "image"
    assert robot.show(camera, image_message(TOUR[3], 101)).stage == "stamp"
    assert robot.show(camera, image_message(TOUR[4], 9000)).frame.session == 0

    again = robot.show(camera, image_message(TOUR[1], 100))
    assert (again.frame.session, again.loop, again.candidates[0].match.session) == (1, True, 0)
    robot.until(lambda: (robot.health["malformed"], robot.health["late"]) == ("30", "1"))
    for words in ("unknown image encoding", "short buffer", "megapixels", "all-zero stamps"):
        assert robot.log.count(words) == 1


def test_overload_drops_the_oldest_frames_and_counts_them(robot):
    robot.start(queue_size=1, features="sift")
    camera = robot.publisher()
    for message in [image_message(picture(n)[:120, :160], 1 + n) for n in range(12)]:
        camera.publish(message)
    robot.until(lambda: robot.outcomes and robot.outcomes[-1].header.stamp.sec == 12)
    robot.until(lambda: int(robot.health["dropped"]) == 12 - len(robot.outcomes) > 0)


def test_a_burst_from_the_middleware_fits_the_queue(robot):
    robot.start(features="sift")
    camera = robot.publisher()
    for message in [image_message(picture(n)[:64, :64], 1 + n) for n in range(15)]:
        camera.publish(message)
    robot.until(lambda: robot.outcomes and robot.outcomes[-1].header.stamp.sec == 15)
    assert len(robot.outcomes) == 15


def test_frames_that_waited_together_for_silent_depth_are_not_dropped(robot):
    robot.start(queue_size=2)
    camera, _ = robot.publisher(), robot.publisher(topic="depth")
    robot.said("Pairing /image with /depth")
    for n in range(10):
        camera.publish(image_message(picture(n)[:64, :64], 1 + n / 30))
    robot.until(lambda: len(robot.outcomes) == 10)
    robot.said("Images go on without a depth or right image")


def test_images_that_never_arrive_are_counted_and_named(robot, monkeypatch):
    monkeypatch.setenv("FASTDDS_BUILTIN_TRANSPORTS", "DEFAULT")  # so the node uses shared memory
    robot.start()
    camera, image = robot.publisher(qos=1), cv2.resize(picture(0), (640, 480))
    robot.play(camera, [image])
    assert robot.health["lost"] == "0"
    robot.process.send_signal(signal.SIGSTOP)  # so that the camera's shared memory overflows
    for n in range(2, 6):
        camera.publish(image_message(image, n))
    robot.process.send_signal(signal.SIGCONT)
    robot.show(camera, image_message(image, 6))
    robot.until(lambda: int(robot.health["lost"]) == 6 - int(robot.health["received"]) > 0)
    assert robot.log.count("Images are lost") == 1


def test_a_rate_limit_and_announced_keyframes_thin_the_frames(robot):
    robot.start(max_rate_hz=0.5, keyframe_topic="keyframes")
    camera, slam = robot.publisher(), robot.publisher(Header, "keyframes")
    slam.publish(header(3))  # ahead of its image
    for n, image in enumerate(TOUR, 1):
        camera.publish(image_message(image, n))
    robot.until(lambda: robot.outcomes and robot.health["rate limited"] == "3")
    slam.publish(header(7))  # and after it
    robot.until(lambda: len(robot.outcomes) == 2)
    assert [outcome.header.stamp.sec for outcome in robot.outcomes] == [3, 7]


def test_a_rear_camera_closes_a_loop_with_the_front_one(robot):
    robot.start(cameras="[front, rear]")
    front, rear = (robot.publisher(topic=f"{name}/image") for name in ("front", "rear"))
    robot.play(front, TOUR[:-1])
    message = image_message(TOUR[0], 7)
    message.header.frame_id = "rear"
    robot.show(rear, message)
    robot.until(lambda: robot.loops)
    assert (robot.loops[0].query.frame_id, robot.loops[0].match.frame_id) == ("rear", "camera")
