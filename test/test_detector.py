import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import LAP, SECOND, check_lap, lap_images, pairs_of, picture, run

from loop_closure_bovw import BovwError, Config, LoopDetector, Sensors

TOUR = [picture(n) for n in (0, 1, 2, 3, 4, 5, 0)]


def test_the_second_lap_is_found_and_the_same_frames_give_the_same_outcomes():
    outcomes = run(lap_images())
    check_lap(outcomes)
    assert outcomes == run(lap_images())
    assert all(bool(outcome.loop) != bool(outcome.reason) for outcome in outcomes)


@pytest.mark.parametrize(
    "settings",
    [
        {"scoring": "cosine"},
        {"scoring": "l2"},
        {"features": "orb"},
        {"features": "sift"},
        {"features": "sift", "sift_distance": "l1"},
        {"use_colour": True},
    ],
    ids=str,
)
def test_every_kind_of_features_and_score_finds_the_second_lap(settings):
    check_lap(run(lap_images(), **settings), recall=0.3 if "orb" in settings.values() else 0.8)


@pytest.mark.parametrize("size", [(160, 120), (1241, 376), (3840, 2160)])
def test_frames_of_any_size_close_loops(size):
    assert pairs_of(run([cv2.resize(image, size) for image in TOUR])) == [(6, 0)]


def test_a_resized_grey_frame_closes_a_loop_with_a_colour_one():
    other = cv2.resize(cv2.cvtColor(TOUR[0], cv2.COLOR_BGR2GRAY), None, fx=2, fy=2)
    assert pairs_of(run([*TOUR[:-1], other])) == [(6, 0)]


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        (None, "NoneType"),
        (np.zeros((200, 200), np.uint8), "Only 0 corners were found; a loop needs 8"),
        (np.zeros((8, 8), np.uint8), "8x8"),
        (np.zeros((200, 200), np.float32), "float32"),
        (np.zeros((200, 200, 2), np.uint8), "(200, 200, 2)"),
        (np.zeros((64, 4000), np.uint8), "12 times"),
        (np.zeros((7000, 7000), np.uint8), "40 megapixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_frame_is_skipped_with_its_reason(image, reason):
    outcomes = run([*TOUR[:3], image, *TOUR[3:]])
    assert reason in outcomes[3].reason
    assert pairs_of(outcomes) == [(7, 0)]


@given(
    st.integers(0, 2**32 - 1),
    st.integers(60, 800),
    st.integers(60, 130),
    st.sampled_from([1, 3, 4]),
)
def test_no_shape_of_noise_raises_or_closes_a_loop(seed, long, short, channels):
    rng = np.random.default_rng(seed)
    shapes = (long, short, channels), (short, long, channels)
    images = [rng.integers(256, size=shapes[n // 2], dtype=np.uint8)[::-1] for n in range(4)]
    assert pairs_of(run(images, period=10)) == []


def test_the_recent_past_closes_no_loop_but_another_session_does():
    detector = LoopDetector()
    assert pairs_of(run(TOUR, period=0.1, detector=detector)) == []
    detector.new_session()
    loop = detector.process(TOUR[3], 0).loop
    assert (loop.query.session, loop.match.session, loop.match.position) == (1, 0, 3)


def test_a_refusal_names_the_value_and_the_parameter():
    refusal = run(TOUR, min_inliers=500)[-1].refusal
    assert (refusal.parameter, refusal.limit) == ("min_inliers", 500)
    assert 0 < refusal.value < 500


def test_a_level_camera_can_refuse_a_vertical_shift():
    tour = [*TOUR[:-1], np.roll(TOUR[0], 30, axis=0)]
    assert run(tour)[-1].loop
    assert run(tour, max_vertical_shift=0.05)[-1].refusal.stage == "level"


def test_a_late_frame_is_dropped_a_gap_is_not_a_session_and_a_jump_back_is():
    detector = LoopDetector()
    seconds = (100, 101, 100.5, 5000, 10)
    outcomes = [detector.process(picture(n), round(s * SECOND)) for n, s in enumerate(seconds)]
    assert outcomes[2].refusal.stage == "stamp"
    assert [outcome.frame.session for outcome in outcomes] == [0, 0, 0, 0, 1]
    assert detector.keyframe_count == 4


def test_all_zero_stamps_still_close_loops():
    check_lap(run(lap_images(), period=0))


def test_loops_are_published_at_intervals_and_never_for_an_unchanged_view():
    images = lap_images() + lap_images()[-1:] * 20
    loops = [outcome.loop for outcome in run(images, period=0.2) if outcome.loop]
    published = [loop.query.position for loop in loops if loop.published]
    assert set(np.diff(published)) == {3}
    assert published[-1] < len(lap_images()) + 3 < loops[-1].query.position


def test_the_oldest_visit_is_reported():
    detector = LoopDetector(Config(max_keyframe_overlap=1))
    outcomes = run(lap_images(2.3), detector=detector)
    assert all(match < LAP for query, match in pairs_of(outcomes) if query >= 2 * LAP + 2)


def test_a_rear_camera_closes_a_loop_with_the_front_one():
    detector = LoopDetector(Config(cameras=("front", "rear")))
    for second in range(8):
        detector.process(picture(second), second * SECOND, camera="front")
        seen = picture(1 if second == 7 else 20 + second)
        loop = detector.process(seen, second * SECOND, camera="rear").loop
    assert (loop.query.camera, loop.match.camera, loop.match.position) == ("rear", "front", 1)


def test_only_live_parameters_can_be_retuned():
    detector = LoopDetector()
    detector.retune(min_loop_age_seconds=60)
    assert pairs_of(run(TOUR, detector=detector)) == []
    with pytest.raises(BovwError, match="max_features cannot change"):
        detector.retune(max_features=500)


def at(x):
    pose = np.eye(4)
    pose[0, 3] = x
    return Sensors(odom_T_body=pose)


def test_a_look_alike_that_odometry_refuses_is_stored_and_found_on_return():
    detector = LoopDetector(Config(max_drift_fraction=0.05, drift_slack_metres=1))
    route = [(0, 0), (1, 3), (2, 6), (3, 9), (4, 12), (0, 15), (5, 18), (6, 21), (7, 18), (0, 15)]
    outcomes = [
        detector.process(picture(seen), n * SECOND, at(x)) for n, (seen, x) in enumerate(route)
    ]
    assert (outcomes[5].refusal.stage, outcomes[5].stored) == ("odometry", True)
    assert pairs_of(outcomes) == [(9, 5)]


def test_the_way_travelled_counts_for_a_camera_that_starts_late():
    detector = LoopDetector(Config(max_drift_fraction=0.2, drift_slack_metres=0))
    for n, x in enumerate((0, 3, 6, 9, 12, 9, 6, 3)):
        detector.process(picture(n), n * SECOND, at(x), camera="front")
    assert detector.process(picture(0), 8 * SECOND, at(1), camera="rear").loop


@pytest.mark.parametrize(
    ("wrong", "sessions"), [({20: 1e6}, 1), ({20: 3}, 1), ({20: 1e6, 21: 1e6}, 2)]
)
def test_wrong_stamps_close_no_loop_and_hide_none(wrong, sessions):
    detector = LoopDetector()
    stamps = [round((n / 4 + wrong.get(n, 0)) * SECOND) for n in range(len(lap_images()))]
    outcomes = list(map(detector.process, lap_images(), stamps))
    assert len({outcome.frame.session for outcome in outcomes}) == sessions
    loops = [(n, o.loop.match.position) for n, o in enumerate(outcomes) if o.loop]
    assert all(abs(query - match - LAP) < 9 for query, match in loops)
    assert len(loops) >= 12


@pytest.mark.parametrize("pose", [np.eye(4).tolist(), [1, 2], "here", [[1], [2, 3]], {}])
def test_no_kind_of_odometry_raises_or_costs_the_frame(pose):
    assert LoopDetector().process(picture(0), 0, Sensors(odom_T_body=pose)).stored


def test_whatever_labels_a_stored_frame_reads_back(tmp_path):
    config = Config(map_file=str(tmp_path / "a.map"))
    with LoopDetector(config) as detector:
        odd = {"position": np.int64(3), "camera": np.str_("a"), "frame_id": "\udc80"}
        frame = detector.process(picture(0), np.uint64(5), **odd).frame
        assert "position must be a whole" in detector.process(picture(1), 6, position=0.5).reason
        assert "stamp_ns must be a whole" in detector.process(picture(1), 2**63).reason
    with LoopDetector(config) as detector:
        assert detector.process(picture(0), 0).loop.match == frame


def test_the_sessions_of_two_robots_interleave_and_close_loops_with_each_other():
    detector, loops = LoopDetector(Config(memory_limit_megabytes=1)), []
    for n in range(12):
        for robot, seen in (("b", n + 100 if n < 11 else 8), ("a", n)):
            outcome = detector.process(
                picture(seen), (n + 1000 * (robot == "a")) * SECOND, robot=robot
            )
            loops += [outcome.loop] if outcome.loop else []
    assert [(x.query.robot, x.match.robot, x.match.position) for x in loops] == [("b", "a", 8)]
    known = detector.store.map
    assert (
        sorted(known.keyframes, key=known.age) == list(known.keyframes) != sorted(known.keyframes)
    )


def test_a_reset_of_odometry_starts_a_stretch_and_refuses_no_loop():
    detector = LoopDetector(Config(max_drift_fraction=0.05, drift_slack_metres=1))
    xs = (100, 101, 102, 0, 1, 2, 3)
    outcomes = [detector.process(i, n * SECOND, at(xs[n])) for n, i in enumerate(TOUR)]
    assert [outcome.stretch for outcome in outcomes] == [0, 0, 0, 1, 1, 1, 1]
    assert pairs_of(outcomes) == [(6, 0)]


@pytest.mark.parametrize(("gain", "sigma"), [(0, 12), (0.05, 12), (0.15, 8), (0.3, 20)])
def test_a_parked_camera_in_the_dark_stores_at_most_one_keyframe(gain, sigma):
    rng, scene = np.random.default_rng(0), 20 + gain * lap_images()[0][..., 0]
    images = [np.uint8(rng.normal(scene, sigma).clip(0, 255)) for _ in range(40)]
    assert sum(outcome.stored for outcome in run(images)) <= 1


def test_covering_the_lens_masks_nothing_and_stores_nothing():
    scene = lap_images()[0]
    outcomes = run([scene, *[0 * scene, 0 * scene + 9, scene, scene] * 8])
    assert outcomes[-1].feature_count == outcomes[0].feature_count
    assert sum(outcome.stored for outcome in outcomes) == 1
