"""The network in the detector, with the published model."""

import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from support import (
    DATA,
    SMALL,
    bovw,
    camera_poses,
    lap_images,
    needs_data,
    pairs_of,
    picture,
    rows,
    run,
    street,
    write_images,
)
from winter import STEPS, check_winter, in_snow, walk, winter_walk

from loop_closure_bovw import BovwError, Config, LoopDetector, Sensors
from loop_closure_bovw.geometry.pose import from_numbers, inverse
from loop_closure_bovw.maps.reader import read_map
from loop_closure_bovw.offline.report.page import read_slot

PACKAGES = ("onnx", "onnxruntime", "huggingface_hub", "safetensors")


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    return tmp_path_factory.mktemp("maps")


@pytest.fixture
def summer(model, maps, tmp_path):
    """A copy of the map of `walk`, with patches."""
    if not (maps / "summer.map").exists():
        with LoopDetector(Config(deep_model=model, map_file=str(maps / "summer.map"))) as detector:
            run(walk(), detector=detector)
    return str(shutil.copy(maps / "summer.map", tmp_path))


def revisit(images, map_file, **settings):
    with LoopDetector(Config(map_file=map_file, **settings)) as detector:
        return run(images, detector=detector)


def counting(detector):
    """A list that grows by one each time the network runs."""
    runs, tokens = [], detector.network.tokens
    detector.network.tokens = lambda image: (runs.append(1), tokens(image))[1]
    return runs


def without_the_packages(code):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({PACKAGES}))\n"
    return subprocess.check_output([sys.executable, "-c", blocked + code], text=True)


@pytest.mark.parametrize("localise_only", [False, True])
def test_it_finds_a_place_that_corners_do_not(model, summer, localise_only):
    assert pairs_of(revisit(winter_walk(), summer, localise_only=True)) == []
    outcomes = revisit(winter_walk(), summer, deep_model=model, localise_only=localise_only)
    check_winter(pairs_of(outcomes))
    for outcome in filter(lambda outcome: outcome.loop, outcomes):
        loop = outcome.loop
        assert (loop.recogniser, loop.pose.kind) == ("network", "none")
        assert "too coarse for a pose" in loop.pose.reason
        points = next(c.points for c in outcome.candidates if c.evidence is loop.evidence)
        shift = 120 * (loop.query.position - loop.match.position) + 25
        assert np.median(points[:, 2] - points[:, 0]) == pytest.approx(shift, abs=20)


def poster(images):
    hung = [image.copy() for image in images]
    for number, image in enumerate(hung):
        image[40:190, 4 * number : 4 * number + 200] = picture(7)[:150, :200]
    return hung


def test_another_wall_or_a_reflection_in_snow_closes_no_loop(model, summer):
    for images in (walk(200), [cv2.flip(image, 1) for image in walk()]):
        assert (
            pairs_of(revisit(in_snow(images), summer, deep_model=model, localise_only=True)) == []
        )


def test_one_poster_on_two_walls_in_two_seasons_closes_no_loop(model):
    images = [*poster(walk()), *in_snow(poster(walk(200)))]
    assert [
        o for o in run(images, deep_model=model) if o.loop and o.loop.recogniser == "network"
    ] == []


def test_a_revisit_lends_nothing_to_another_wall(model, summer):
    images = [*winter_walk()[:16], *in_snow(walk(200)[:8])]
    assert max(pairs_of(revisit(images, summer, deep_model=model)))[0] == 15


def test_in_like_light_the_loops_are_those_of_corners_alone(model):
    alone, both = (run(lap_images(), deep_model=name) for name in ("", model))
    assert pairs_of(both) == pairs_of(alone) != []
    assert {o.loop.recogniser for o in both if o.loop} == {"corners"}


def test_a_camera_of_another_shape_finds_the_place_too(model, summer):
    narrow = [cv2.resize(image[20:220], None, fx=2, fy=2) for image in winter_walk()]
    check_winter(pairs_of(revisit(narrow, summer, deep_model=model)))


def test_masked_patches_take_no_part(model, summer, tmp_path):
    mask = np.full((24, 32), 255, np.uint8)
    mask[18:] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    outcomes = revisit(
        winter_walk(), summer, deep_model=model, mask_file=str(tmp_path / "mask.png")
    )
    check_winter(pairs_of(outcomes))
    assert (
        max(
            c.points[:, 1].max(initial=0)
            for o in outcomes
            for c in o.candidates
            if c.recogniser == "network"
        )
        < 185
    )


def test_it_runs_on_new_views_alone_at_30_hz_and_when_parked(model):
    detector = LoopDetector(Config(deep_model=model))
    runs, images = counting(detector), lap_images(0.3, 300)
    outcomes = run([*images, *[images[-1]] * 30], period=1 / 30, detector=detector)
    assert len(runs) == sum(outcome.stored for outcome in outcomes) < 12


def test_odometry_refuses_its_loops_too(model):
    detector = LoopDetector(Config(deep_model=model, max_drift_fraction=0.1))
    outcomes = [
        detector.process(image, n * 10**9, Sensors(odom_T_body=from_numbers([n, 0, 0, 0, 0, 0, 1])))
        for n, image in enumerate([*walk(), *winter_walk()])
    ]
    assert pairs_of(outcomes) == []
    assert sum(outcome.refusal.stage == "odometry" for outcome in outcomes) > STEPS / 2


def test_a_pose_comes_from_corners_that_agree_with_the_patches(model, monkeypatch):
    monkeypatch.setattr("loop_closure_bovw.detector.retrieve", lambda *_: [])  # no corner's loop
    detector, poses = (
        LoopDetector(Config(deep_model=model, max_keyframe_overlap=0.45)),
        camera_poses(2, 60),
    )
    for n, (image, depth) in enumerate(map(street().render, poses[:60])):
        detector.process(image, n * 10**9, Sensors(SMALL, depth=depth))
    detector.new_session()
    misses = []
    for n, image in enumerate(in_snow([street().render(pose)[0] for pose in poses[60:95]], 120)):
        loop = detector.process(image, n * 10**9, Sensors(SMALL)).loop
        if loop and loop.pose.kind == "metric":
            truth = inverse(poses[loop.match.position]) @ poses[60 + n]
            misses.append(np.linalg.norm((truth - loop.pose.match_T_query)[:3, 3]))
    assert len(misses) > 10
    assert np.median(misses) < 0.1
    assert max(misses) < 0.5


def test_a_full_map_forgets_patches_with_their_keyframes(model):
    detector = LoopDetector(Config(deep_model=model, memory_limit_megabytes=1))
    run([*walk(200), *walk()], detector=detector)
    assert detector.map_status.forgotten > 5
    known = detector.store.map
    for keyframe in map(known.described, known.keyframes):
        scores = known.patches.search(keyframe)
        assert scores.best(1)[0][1] == keyframe.id
        assert set(scores.ids) <= set(known.keyframes)


def test_a_map_keeps_its_patches_where_the_packages_are_missing(model, summer, tmp_path):
    copy = tmp_path / "copy.map"
    without_the_packages(f"""
import numpy
from loop_closure_bovw import Config, LoopDetector
with LoopDetector(Config(map_file={summer!r})) as detector:
    blocks = numpy.random.default_rng(0).integers(256, size=(30, 40), dtype="uint8")
    assert detector.process(blocks.repeat(8, 0).repeat(8, 1), 0).stored
    detector.save_copy({str(copy)!r})
""")
    check_winter(pairs_of(revisit(winter_walk(), str(copy), deep_model=model)))


def test_a_map_made_without_the_network_carries_on_with_it(model, tmp_path):
    path = str(tmp_path / "site.map")
    revisit(walk(200), path)
    revisit(walk(), path, deep_model=model)
    check_winter(pairs_of(revisit(winter_walk(), path, deep_model=model)))
    assert len(pairs_of(revisit(walk(200, 25), path, deep_model=model))) > 0.8 * STEPS


def test_a_map_refuses_other_weights_and_stays_as_it_was(model, summer, tmp_path):
    other = shutil.copytree(model, tmp_path / "other")
    with (other / "model.safetensors").open("r+b") as file:
        file.seek(-4, 2)
        file.write(bytes(4))
    with pytest.raises(BovwError, match="and other has other weights"):
        LoopDetector(Config(deep_model=str(other), map_file=summer))
    check_winter(pairs_of(revisit(winter_walk(), summer, deep_model=model)))


def test_a_bad_model_leaves_no_map_behind(tmp_path):
    with pytest.raises(BovwError, match="must be a folder"):
        LoopDetector(Config(deep_model=str(tmp_path), map_file=str(tmp_path / "site.map")))
    assert not (tmp_path / "site.map").exists()


def test_merging_joins_a_summer_map_and_a_winter_map(model, summer, tmp_path):
    revisit(winter_walk(), winter := str(tmp_path / "winter.map"), deep_model=model)
    printed = without_the_packages(f"""
from pathlib import Path
from loop_closure_bovw.offline.merge import merge
loops, _ = merge([Path({summer!r}), Path({winter!r})], Path({str(tmp_path / "both.map")!r}))
print([[loop.query.position, loop.match.position] for loop in loops])
""")
    check_winter(json.loads(printed))
    with read_map(tmp_path / "both.map") as file:
        assert "deep_fingerprint" in file.records.notes


def test_replay_says_which_recogniser_found_a_loop(model, tmp_path):
    folders = (
        write_images(tmp_path / "summer", walk()),
        write_images(tmp_path / "winter", winter_walk()),
    )
    bovw("replay", *folders, "--set", f"deep_model={model}", "--out", tmp_path / "run")
    loops = rows(tmp_path / "run/loops.csv")
    check_winter([(int(row["query_frame"]), int(row["match_frame"])) for row in loops])
    assert {row["recogniser"] for row in loops} == {"network"}
    shown = read_slot(tmp_path / "run/report.html", "run")["frames"]
    found = zip(shown["stage"], shown["recogniser"], shown["weighings"], strict=True)
    assert [(by, *models) for stage, by, models in found if stage == "loop"] == [
        ("network", "network")
    ] * len(loops)


def test_tuning_sees_the_loops_that_a_run_gives(model, tmp_path):
    from loop_closure_bovw.offline.cache import Cache
    from loop_closure_bovw.recordings.opening import open_recording

    config, images = Config(deep_model=model), [*walk(), *winter_walk()]
    claims = Cache(open_recording(write_images(tmp_path / "both", images), config)).claims(config)
    check_winter(
        [(query - STEPS, match) for query, match, confidence in claims if confidence >= 0.5]
    )


@needs_data
@pytest.mark.parametrize(("name", "least"), [("gardens_left_night", 0.65), ("corridor_one_way", 0)])
def test_real_nights_and_look_alikes(model, name, least, tmp_path):
    bovw("replay", DATA / name, "--set", f"deep_model={model}", "--out", tmp_path / "run")
    scored = bovw("evaluate", tmp_path / "run", "--truth", DATA / name / "revisits.csv", "--json")
    figures = json.loads(scored.stdout)
    assert (figures["false_loops"], figures["recall"] >= least) == (0, True)
