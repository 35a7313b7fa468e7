"""A loop needs a return."""

import numpy as np
import pytest
from look_alikes import corridor, noisy, seen_from
from support import DATA, lap_images, needs_data, pairs_of, picture, run

from loop_closure_bovw import Config, LoopDetector
from loop_closure_bovw.offline.rendering.textures import facade
from loop_closure_bovw.recordings.opening import open_recording

IDENTICAL_BAYS = corridor([facade(40 + n % 6) for n in range(60)])


def walked(xs, scene=IDENTICAL_BAYS, y=0.0):
    return seen_from(scene, [(x, y, 0) for x in xs], 0)


@pytest.mark.parametrize("period", [1 / 30, 1, 10])
def test_one_way_through_identical_bays_closes_no_loop(period):
    assert pairs_of(run(walked(np.arange(1, 40, 0.5)), period)) == []


def test_one_bad_image_does_not_lose_the_way():
    images = walked(np.arange(1, 40, 0.5))
    images[30], images[50] = 0 * images[0], noisy([facade(1)[:240].repeat(2, 1)[:, :320]])[0]
    assert pairs_of(run(images)) == []


def test_reversing_is_a_return():
    xs = np.concatenate([np.arange(1, 15, 0.5), np.arange(14.7, 1, -0.5)])
    found = pairs_of(run(walked(xs, corridor([facade(60 + n) for n in range(20)]))))
    assert all(abs(xs[query] - xs[match]) < 3 for query, match in found)
    assert len(found) >= 20


@needs_data
@pytest.mark.parametrize("hertz", [1, 3, 10, 30])
def test_a_one_way_stretch_of_kitti_closes_no_loop_whatever_its_stamps(hertz):
    frames = open_recording(DATA / "kitti00_third", Config()).frames()
    assert pairs_of(run([next(frames).image for _ in range(190)], 1 / hertz)) == []


def test_a_place_just_passed_starts_no_revisit_once_the_motion_is_lost():
    images = lap_images(0.3, 80)
    detector = LoopDetector(Config(max_keyframe_overlap=0.6))
    outcomes = run(
        [*images[:14], picture(1), picture(2), picture(3), images[11]], detector=detector
    )
    assert outcomes[-1].loop and outcomes[-1].loop.match.position < 14
    assert not detector._sessions.current("").state.track("").revisit.near
