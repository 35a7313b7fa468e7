"""Rendered scenes and small helpers that the tests share."""

import csv
import functools
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from loop_closure_bovw import Camera, Config, LoopDetector
from loop_closure_bovw.features.front_end import FrontEnd, make_extractor
from loop_closure_bovw.offline.evaluation import read_run_truth, score_run
from loop_closure_bovw.offline.rendering import drive
from loop_closure_bovw.offline.rendering.textures import facade
from loop_closure_bovw.offline.replay import replay
from loop_closure_bovw.offline.report import add_truth
from loop_closure_bovw.offline.truth import Limits
from loop_closure_bovw.recordings.opening import open_recording

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
BIN = Path(sys.executable).parent
SECOND = 10**9
SMALL = Camera((320, 240), (240.0, 240.0, 159.5, 119.5))
LAP = 40  # frames

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")


@functools.cache
def street(seed=0, camera=SMALL):
    return drive.block(seed, camera)


def camera_poses(laps=1.3, per_lap=LAP):
    return [pose @ drive.BODY_T_CAMERA for pose in drive.laps(laps, per_lap)]


@functools.cache
def lap_images(laps=1.3, per_lap=LAP, seed=0):
    return tuple(street(seed).render(pose)[0] for pose in camera_poses(laps, per_lap))


def picture(seed):
    """A textured image that resembles no other."""
    return np.hstack([facade(9000 + 2 * seed), facade(9001 + 2 * seed)])[:, :340].copy()


def features_of(image, **settings):
    config = Config(**settings)
    return FrontEnd(config, make_extractor(config)).extract(image, 0).features


def run(images, period=1.0, detector=None, start=0, **settings):
    detector = detector or LoopDetector(Config(**settings))
    stamps = (round((start + n * period) * SECOND) for n in range(len(images)))
    return [detector.process(image, stamp) for image, stamp in zip(images, stamps, strict=True)]


def pairs_of(outcomes):
    return [(o.loop.query.position, o.loop.match.position) for o in outcomes if o.loop]


def check_lap(outcomes, per_lap=LAP, recall=0.9):
    """Every loop joins views that really overlap, and the second lap is found."""
    found = pairs_of(outcomes)
    assert [(q, m) for q, m in found if abs(q - m - per_lap) > 0.22 * per_lap] == []
    assert sum(q >= per_lap for q, _ in found) >= recall * (len(outcomes) - per_lap)


def write_images(folder, images, name="{:03d}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        cv2.imwrite(str(folder / name.format(number)), image)
    return folder


def bovw(*arguments, code=0, **options):
    """The command, in a process of its own."""
    done = subprocess.run(
        [BIN / "bovw", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def replayed(out, *paths, odometry=None, **settings):
    config = Config(**settings)
    return replay([open_recording(path, config, odometry=odometry) for path in paths], config, out)


def evaluated(run, truth, **limits):
    known = read_run_truth(run, truth, Limits(**limits))
    add_truth(run / "report.html", known, score := score_run(run, known))
    return score


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))
