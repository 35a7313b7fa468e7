import re
import shlex

import cv2
import numpy as np
import pytest
from support import LAP, bovw, lap_images, picture, replayed, rows, write_images
from winter import walk, winter_walk

from loop_closure_bovw import BovwError, Config
from loop_closure_bovw.offline.explain import explain
from loop_closure_bovw.offline.explain.pictures import BLUE, CAPTION, GREEN
from loop_closure_bovw.offline.report.page import read_slot
from loop_closure_bovw.recognition.confidence import load_weights
from loop_closure_bovw.recordings.opening import open_recording


def explained(out, *paths, query, match=None, **settings):
    """On one line."""
    config = Config(**settings)
    recordings = [open_recording(path, config) for path in paths]
    return " ".join(explain(recordings, config, (query, match), out).split())


def painted(path, colour):
    """The number of such pixels in the upper and in the lower pair of images."""
    found = (cv2.imread(str(path)) == colour).all(axis=2)
    height = (len(found) - 5 * CAPTION) // 2
    return found[2 * CAPTION :][:height].sum(), found[-height:].sum()


@pytest.fixture(scope="module")
def lap(tmp_path_factory):
    folder = write_images(tmp_path_factory.mktemp("lap") / "images", lap_images())
    replayed(folder.parent / "run", folder)
    return folder, rows(folder.parent / "run/frames.csv")


def test_a_frame_is_explained_as_the_run_has_judged_it(lap, tmp_path):
    for row in {row["stage"]: row for row in lap[1]}.values():
        text = explained(tmp_path, lap[0], query=int(row["frame"]))
        if row["stage"] == "loop":
            assert f"closes a loop to frame {row['best_frame']}." in text
            assert f"Confidence {row['confidence']}; a loop needs 0.5." in text
            assert all(f'"{name}" is ruled out at' in text for name in load_weights()["alone"])
            assert painted(tmp_path / "matches.png", GREEN)[0] > 500
        else:
            assert row["value"] in text.split(f"Refused at the stage {row['stage']}.")[1]
        assert (tmp_path / "matches.png").exists() == bool(row["best_frame"])
        assert " ".join((tmp_path / "explanation.txt").read_text().split()) in text


def test_any_two_frames_are_judged(lap, tmp_path):
    def pair(query, match):
        return explained(tmp_path, lap[0], query=query, match=match).split("against frame")[1]

    loop = lap[1][LAP + 2]
    same = pair(LAP + 2, int(loop["best_frame"]))
    assert "It is a keyframe" in same and f"Confidence {loop['confidence']}" in same
    unstored = next(int(row["frame"]) for row in lap[1] if row["stored"] == "0")
    other = pair(unstored, LAP + unstored + 1)
    assert "It is no keyframe" in other and "the two show one place." in other
    assert "the two show one place, but a loop needs a return" in pair(3, 2)
    assert re.search(r"not checked.* the two are no loop\. .*(takes|needs) \d", pair(LAP + 2, 22))


def test_the_advice_is_the_parameter_that_would_help(lap, tmp_path):
    text = explained(tmp_path, lap[0], query=LAP + 2, min_inliers=500, match_ratio=0.94)
    assert "Advice Lower min_inliers from 500 to 8. This frame then closes a loop" in text
    assert "Advice" not in explained(tmp_path, lap[0], query=25, min_inliers=500)


def test_the_mask_and_what_is_fixed_to_the_camera_are_drawn(tmp_path):
    images = [image.copy() for image in lap_images()[:16]]
    for image in images:
        image[-70:] = picture(0)[:70, :320]
    folder, out = write_images(tmp_path / "images", images), tmp_path / "out"
    explained(out, folder, query=3, match=0)
    assert painted(out / "matches.png", BLUE)[1] > 500
    share = re.search(r"(\d+)% of the image is masked", explained(out, folder, query=15))
    assert 20 < int(share[1]) < 45
    bonnet = cv2.imread(str(out / "mask.png"))[-100:]
    assert np.median(bonnet[..., 2]) > 127 > np.median(bonnet[..., 1]) - 35
    assert not (bonnet == GREEN).all(axis=2).any()


def test_the_reports_command_repeats_a_run_on_a_map_and_leaves_the_map_alone(tmp_path):
    parts = lap_images()[:10], lap_images()[20:24], lap_images()[LAP : LAP + 6]
    first, *others = (write_images(tmp_path / f"part {n}", part) for n, part in enumerate(parts))
    run, known = tmp_path / "run", tmp_path / "site.map"
    replayed(run, first, map_file=str(known), store_pictures=True)
    replayed(run, *others, map_file=str(known), min_confidence=0.6)
    loop, before = rows(run / "loops.csv")[-1], known.read_bytes()
    command = f" {loop['query_frame']} ".join(read_slot(run / "report.html", "run")["explain"]["2"])
    text = bovw(*shlex.split(command)[1:], cwd=tmp_path).stdout
    assert f"closes a loop to frame {loop['match_frame']} of session 0." in text
    assert "a loop needs 0.6" in text
    assert known.read_bytes() == before


def test_the_networks_patches_are_explained(model, tmp_path):
    folders = write_images(tmp_path / "a", walk()), write_images(tmp_path / "b", winter_walk())
    text = explained(tmp_path / "out", *folders, query=9, deep_model=model)
    assert re.search(
        r"closes a loop to frame \d+ of session 0\..* by the network.* patches match", text
    )
    assert painted(tmp_path / "out/matches.png", GREEN)[0] > 500


@pytest.mark.parametrize(
    ("query", "match", "settings", "cause"),
    [
        (4, None, {}, "there is no frame 4: .* has 4, numbered from 0"),
        (2, 2, {}, "both frames are 2"),
        (3, 1, {}, "frame 1 was skipped. image: cannot read"),
        (3, None, {"max_rate_hz": 0.5}, "max_rate_hz leaves out frame 3"),
        (3, None, {"map_file": "nowhere.map"}, "nowhere.map does not exist"),
    ],
)
def test_frames_that_cannot_be_explained_are_named(tmp_path, query, match, settings, cause):
    folder = write_images(tmp_path / "images", lap_images()[:4])
    (folder / "001.png").write_text("not an image")
    with pytest.raises(BovwError, match=cause):
        explained(tmp_path / "out", folder, query=query, match=match, **settings)
    assert not (tmp_path / "out").exists()


def test_bad_and_blank_frames_are_explained_too(tmp_path):
    folder = write_images(
        tmp_path / "images", [0 * picture(0), picture(0), 0 * picture(0), picture(1)]
    )
    (folder / "003.png").write_text("not an image")
    assert "stage image. cannot read" in explained(tmp_path / "out", folder, query=3, match=1)
    assert "Only 0 corners" in explained(tmp_path / "out", folder, query=2, match=1)
    assert "frame 0 has only 0 corners" in explained(tmp_path / "out", folder, query=1, match=0)
