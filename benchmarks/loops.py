"""Recall, false loops and speed on the shared sequences, beside HBST on the same frames."""

import time
from collections.abc import Sequence
from pathlib import Path

import click
import common
import cv2
import numpy as np

from loop_closure_bovw import Config, LoopDetector
from loop_closure_bovw.config.files import load_config
from loop_closure_bovw.offline.evaluation import Claim, score
from loop_closure_bovw.recordings.recording import DecodedFrame
from loop_closure_bovw.warmup import warm_up

HBST_DISTANCE, HBST_RATIO, HBST_INLIERS = 50, 0.8, 40


def hbst(frames: Sequence[DecodedFrame], min_gap: int) -> list[Claim]:
    """ORB in a Hamming search tree; its best image is checked by a fundamental matrix.

    Unlike our detector, it is told how many recent frames to leave out.
    """
    import pyhbst

    tree, orb = pyhbst.BinarySearchTree256(), cv2.ORB.create(1000)
    matcher, seen, claims = cv2.BFMatcher(cv2.NORM_HAMMING), {}, []
    for frame in frames:
        keypoints, descriptors = orb.detectAndCompute(frame.image, None)
        if len(keypoints) < HBST_INLIERS:
            continue
        points = cv2.KeyPoint.convert(keypoints)
        seen[frame.position] = points, descriptors
        lists = points.tolist(), descriptors.tolist()
        found = tree.matchAndAdd(*lists, frame.position, HBST_DISTANCE, pyhbst.SplitEven)
        votes = {n: len(found[n]) for n in found if frame.position - n >= min_gap}
        if votes:
            best = max(votes, key=votes.__getitem__)
            nearest = matcher.knnMatch(descriptors, seen[best][1], 2)
            good = [a for a, b in nearest if a.distance < HBST_RATIO * b.distance]
            if len(good) >= HBST_INLIERS:
                ends = points[[m.queryIdx for m in good]], seen[best][0][[m.trainIdx for m in good]]
                _, inliers = cv2.findFundamentalMat(*ends, cv2.FM_RANSAC, 2.0, 0.99)
                if inliers is not None and inliers.sum() >= HBST_INLIERS:
                    claims.append((frame.position, best, 1.0))
    return claims


def row(
    folder: Path, frames: Sequence[DecodedFrame], config: Config, peer: bool, count: int
) -> str:
    truth, trials = common.truth_of(folder), []
    for _ in range(count):
        trials.append(
            (common.orb_seconds(frames), common.play(LoopDetector(config), frames, False))
        )
    orb, run = sorted(trials, key=lambda trial: trial[1].seconds.mean() / trial[0])[count // 2]
    calibrated = frames[0].sensors.calibration is not None
    scored = common.play(LoopDetector(config), frames) if calibrated else run
    ours, mean = scored.score(truth), run.seconds.mean()
    cells = [folder.name, f"{ours.recall:.1%}", len(ours.false), f"{ours.strongest_false:.2f}"]
    cells += [
        f"{1e3 * mean:.2f}",
        f"{mean / orb:.2f}",
        f"{np.percentile(run.seconds, 99) / mean:.1f}",
    ]
    if peer:
        start = time.process_time()
        theirs = score(truth, hbst(frames, truth.min_gap))
        cost = (time.process_time() - start) / len(frames) / orb
        cells += [f"{theirs.recall:.1%}", len(theirs.false), f"{cost:.2f}"]
    return "| " + " | ".join(map(str, cells)) + " |"


@click.command()
@click.argument("data", type=Path)
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE")
@click.option("--brief", is_flag=True, help="Without HBST and the run of all in one map.")
@click.option("--trials", default=3, help="Of each timing. The median counts.")
def main(data: Path, settings: tuple[str, ...], brief: bool, trials: int) -> None:
    config, peer = load_config(None, settings), not brief
    warm_up(config)
    names = ["Sequence", "Recall", "False", "Strongest false", "ms", "ORB", "p99 / mean"]
    names += ["HBST recall", "HBST false", "HBST ORB"] * peer
    print("| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")
    shared, places, joined = LoopDetector(config), {}, []
    for name in common.SEQUENCES:
        frames = common.load(data / name)
        print(row(data / name, frames, config, peer, trials), flush=True)
        for outcome in [] if brief else common.play(shared, frames).outcomes:
            place = places[outcome.frame.session] = common.SEQUENCES[name]
            joined += [c.confidence for c in outcome.candidates if places[c.match.session] != place]
    if brief:
        return
    wrong = sum(confidence >= config.min_confidence for confidence in joined)
    print(f"\nAll in one map: {wrong} loops join different places; the strongest candidate that")
    print(f"would has confidence {max(joined, default=0):.2f}.")


if __name__ == "__main__":
    main()
