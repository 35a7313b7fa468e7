import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import LAP, SECOND, check_lap, lap_images, pairs_of, picture, run

from loop_closure_bovw import BovwError, Config, LoopDetector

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
    tour = [*TOUR[:-1], np.roll(TOUR[0], 50, axis=0)]
    assert run(tour)[-1].loop
    assert run(tour, max_vertical_shift=0.1)[-1].refusal.stage == "level"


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
