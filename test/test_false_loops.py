"""Each way in which a detector is commonly fooled, at default parameters."""

import cv2
import look_alikes
import numpy as np
import pytest
from look_alikes import noisy
from support import LAP, SECOND, SMALL, check_lap, lap_images, pairs_of, picture, run

from loop_closure_bovw import LoopDetector, Sensors
from loop_closure_bovw.geometry.pose import from_numbers
from loop_closure_bovw.offline.evaluation import score
from loop_closure_bovw.offline.rendering.drive import BODY_T_CAMERA
from loop_closure_bovw.offline.rendering.scene import Scene, wall
from loop_closure_bovw.offline.rendering.textures import facade


def bonnet(image, _):
    image[-75:] = picture(50)[:75, :320]


def rim(image, _):
    y, x = np.indices(image.shape[:2])
    outside = np.hypot(x - 160, y - 120) > 135
    image[outside] = picture(51)[:240, :320][outside] // 3


def text(image, number):
    lines = {
        20: f"CAM 01  2026-03-14 12:00:{number:02d}",
        45: "FLEET UNIT 7 NORTH GATE",
        228: "REC  GPS 48.1372 N 11.5756 E",
    }
    for y, line in lines.items():
        for colour, weight in (((0, 0, 0), 4), ((255, 255, 255), 1)):
            cv2.putText(image, line, (8, y), cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, weight)


def overlaid(images, overlay):
    copies = [image.copy() for image in images]
    for number, image in enumerate(copies):
        overlay(image, number)
    return copies


def walk(scene, xs, y=0.0):
    return [scene.render(from_numbers([x, y, 0, 0, 0, 0, 1]) @ BODY_T_CAMERA)[0] for x in xs]


@pytest.mark.parametrize("overlay", [bonnet, rim, text])
def test_things_fixed_to_the_camera_close_no_loop_and_hide_none(overlay):
    check_lap(run(noisy(overlaid(lap_images(), overlay))))


@pytest.mark.parametrize("overlay", [bonnet, rim, text])
def test_an_overlay_on_unrelated_pictures_closes_no_loop(overlay):
    images = overlaid([picture(n)[:240, :320] for n in range(25)], overlay)
    assert pairs_of(run(images, period=2)) == []


def test_an_overlay_from_an_earlier_session_closes_no_loop():
    detector = LoopDetector()
    run(overlaid(lap_images()[:25], bonnet), detector=detector)
    detector.new_session()
    assert (
        pairs_of(run(overlaid(lap_images(0.5, seed=1), bonnet), period=0.3, detector=detector))
        == []
    )


def test_a_mask_image_hides_features(tmp_path):
    mask = np.full((120, 160), 255, np.uint8)
    mask[60:] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    outcomes = run(lap_images(), mask_file=str(tmp_path / "mask.png"), learn_mask=False)
    points = np.concatenate([c.points for o in outcomes if o.loop for c in o.candidates])
    assert points[:, 1].max() < 130


@pytest.mark.parametrize("sigma", [2, 12])
def test_a_parked_robot_closes_no_loop_and_stores_nothing_more(sigma):
    images = [np.uint8(lap_images()[0] * (0.85 + 0.15 * np.cos(n / 9))) for n in range(60)]
    for number, image in enumerate(images[10:50]):  # people walk by
        x = number % 10 * 28
        image[70:220, x : x + 60] = picture(60 + number // 10)[:150, :60]
    outcomes = run(noisy(images, sigma=sigma))
    assert pairs_of(outcomes) == []
    assert sum(outcome.stored for outcome in outcomes) == 1


@pytest.mark.parametrize("period", [0.2, 1.0])
def test_far_scenery_on_a_straight_road_closes_no_loop(period):
    skyline = [
        wall((3000, y), (3000, y - 700), 700, facade(700 + n))
        for n, y in enumerate((1050, 350, -350))
    ]
    houses = [
        wall((x, y), (x + 7, y), 6, facade(800 + x + y)) for x in range(0, 330, 9) for y in (-7, 7)
    ]
    images = walk(Scene(skyline + houses, SMALL), np.arange(0, 280, 3.0))
    for image in images[40:43]:  # a lorry hides the skyline for a moment
        image[20:200, 60:260] = picture(70)[:180, :200]
    assert pairs_of(run(noisy(images), period)) == []


def played(route):
    detector, loops = LoopDetector(), []
    for number, image in enumerate(route.images):
        if route.in_sessions and route.positions[number] != route.positions[number - 1] + 1:
            detector.new_session()
        loop = detector.process(image, number * SECOND, position=number).loop
        loops += [(number, loop.match.position, loop.confidence)] if loop else []
    return score(route.truth(), loops)


@pytest.mark.parametrize("seed", [18, 19, 20])  # the weights were fitted on lower ones
@pytest.mark.parametrize("make", look_alikes.RENDERED)
def test_look_alikes_close_no_loop_but_a_true_second_pass_does(make, seed):
    result = played(make(seed))
    assert result.false == []
    assert result.correct > 0


def test_a_reflection_closes_no_loop():
    assert played(look_alikes.mirrored(lap_images()[:30], 8)).false == []


@pytest.mark.parametrize(("kind", "dim"), [("text", 3), ("text", 6), ("dirt", 3), ("noise", 3)])
def test_what_comes_and_goes_on_the_lens_closes_no_loop(kind, dim):
    images = [picture(n)[:240, :320] // dim + 80 for n in range(36)]
    assert played(look_alikes.in_spells(images, 0, look_alikes.on_the_lens(kind, 20))).false == []


def test_a_flat_ground_is_recognised_from_another_lane():
    ground = [np.vstack([picture(30 + n), picture(40 + n)]) for n in range(3)]
    result = played(look_alikes.flight(ground, 11))
    assert (result.false, result.recall > 0.8) == ([], True)


def test_a_long_revisit_overrules_bad_odometry_and_says_so(caplog):
    detector, ahead = LoopDetector(), np.eye(4)
    outcomes = []
    for number, image in enumerate(lap_images(2)):
        ahead[2, 3] = number  # as if the street were straight
        outcomes.append(detector.process(image, number * SECOND, Sensors(odom_T_body=ahead)))
    assert outcomes[LAP + 2].refusal.stage == "odometry"
    assert all(outcome.loop.overrules for outcome in outcomes[-12:-4])
    assert caplog.text.count("A long revisit overrules odometry") == 1


def test_a_revisit_lends_nothing_to_another_street():
    """The robot is carried off in mid-revisit, and then drives a street of the same shape."""
    outcomes = run(lap_images() + lap_images(1.0, seed=1)[12:])
    assert max(query for query, _ in pairs_of(outcomes)) == len(lap_images()) - 1


@pytest.mark.parametrize("share", [0.1, 0.25, 0.4, 0.5])
def test_one_poster_in_two_rooms_closes_no_loop(share):
    images = [picture(n)[:240, :320].copy() for n in range(14)]
    height, width = (round(side * share**0.5) for side in (240, 320))
    for number, left in ((1, 20), (2, 40), (11, 20), (12, 60)):
        images[number][30 : 30 + height, left : left + width] = picture(80)[:height, :width]
    assert pairs_of(run(noisy(images))) == []


@pytest.mark.parametrize("stride", [1, 6], ids=["half the speed", "three times the speed"])
def test_a_revisit_is_found_at_another_speed(stride):
    images = lap_images(1.6, 2 * LAP)
    outcomes = run(images[: 2 * LAP : 2] + images[2 * LAP :: stride])
    found = [(q, m) for q, m in pairs_of(outcomes) if q >= LAP]
    assert len(found) >= 0.9 * (len(outcomes) - LAP)
    assert all(abs((q - LAP) * stride / 2 - m) < 0.2 * LAP for q, m in found)


def test_a_revisit_is_found_at_30_hz_from_the_very_first_frames():
    outcomes = run(lap_images(1.15, 300), period=1 / 30)
    check_lap(outcomes, 300, recall=0.98)
    assert outcomes[300].loop.match.position == 0
    assert sum(outcome.stored for outcome in outcomes) < 30


def test_a_revisit_is_found_by_a_rolled_camera_and_at_night():
    images = lap_images()
    turn = cv2.getRotationMatrix2D((160, 120), 65, 1.1)
    rolled = [cv2.warpAffine(image, turn, (320, 240)) for image in images[LAP:]]
    dark = noisy([np.uint8(60 * (image / 255) ** 1.6) for image in images[LAP:]], sigma=2)
    for second_lap in (rolled, dark):
        check_lap(run([*images[:LAP], *second_lap]))
