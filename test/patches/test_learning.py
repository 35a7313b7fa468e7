import json

import cv2
import numpy as np
import pytest
from support import bovw, check_lap, lap_images, picture, run, write_images

from loop_closure_bovw import BovwError, Config, LoopDetector
from loop_closure_bovw.features.pattern import SHIPPED, load_pattern
from loop_closure_bovw.offline.scenes import scenes_in
from loop_closure_bovw.patches.brown import PatchSet
from loop_closure_bovw.patches.collect import collect
from loop_closure_bovw.patches.train import train


def test_a_descriptor_is_collected_trained_measured_and_used(tmp_path):
    photos = write_images(tmp_path / "photos", map(picture, range(3)))
    patches, learnt = tmp_path / "patches", tmp_path / "mine.json"
    bovw("descriptor", "collect", photos, "--warp", "--out", patches)
    bovw("descriptor", "train", patches, "--steps", 60, "--out", learnt)
    result = bovw("descriptor", "evaluate", patches, "--descriptor", learnt, "--json")
    rates = json.loads(result.stdout)["fpr95"]
    assert rates["learned"] < rates["orb"] < 0.5 and rates["sift"] < 0.5
    assert cv2.imread(str(patches / "roc.png")).std() > 0
    assert train([PatchSet(patches)], 0, 60).to_json() == learnt.read_text()
    check_lap(run(lap_images(), descriptor_file=str(learnt)), recall=0.8)


def with_homographies(folder):
    warp = np.array([[1, 0.05, -9], [-0.05, 1, 14], [0, 0, 1]])
    write_images(folder, [picture(0), cv2.warpPerspective(picture(0), warp, (340, 256))])
    np.savetxt(folder / "H1to2p", warp)


@pytest.mark.parametrize(
    "make",
    [with_homographies, lambda folder: write_images(folder, lap_images(1.15, 300)[:20])],
    ids=["homographies", "optical flow"],
)
def test_collected_matches_look_alike_and_non_matches_do_not(tmp_path, make):
    make(tmp_path / "input")
    collect(scenes_in([tmp_path / "input"], None, False, 0), tmp_path, 0, 10_000)
    patches = PatchSet(tmp_path)
    pairs, matching = patches.pairs()
    pixels = np.concatenate(list(patches.batches(np.arange(len(patches))))).reshape(-1, 64 * 64)
    likeness = np.array([np.corrcoef(pixels[pair])[0, 1] for pair in pairs])
    assert matching.sum() > 100
    assert np.median(likeness[matching]) > 0.8 > 0.4 > np.median(likeness[~matching])


@pytest.mark.parametrize(
    ("name", "value"),
    [("terms", 5000), ("terms", -1), ("boxes", 900), ("boxes", float("nan")), ("weights", "x")],
)
def test_a_descriptor_file_that_would_read_astray_is_refused(tmp_path, name, value):
    content = json.loads(SHIPPED.read_text())
    content[name][3][0] = value
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(BovwError, match="is not a descriptor file"):
        LoopDetector(Config(descriptor_file=str(tmp_path / "bad.json")))


def test_the_shipped_descriptor_ignores_gain_and_offset():
    assert load_pattern().weights.sum(axis=1) == pytest.approx(0, abs=1e-3)
