"""Many laps of one block. The loops that the scoring calls false are drawn, to be looked at."""

from pathlib import Path

import click
import common  # noqa: F401
import cv2
import numpy as np

from loop_closure_bovw import LoopDetector
from loop_closure_bovw.offline.rendering import drive
from loop_closure_bovw.offline.truth import Limits


@click.command(help=__doc__)
@click.option("--frames", default=20_000)
@click.option("--laps", default=11)
@click.option("--out", default="false_loops.png", type=Path)
def main(frames: int, laps: int, out: Path) -> None:
    scene, limits, detector = drive.block(5), Limits(), LoopDetector()
    poses = [pose @ drive.BODY_T_CAMERA for pose in drive.laps(laps, frames // laps)]
    loops, false = 0, []
    for number, pose in enumerate(poses):
        if loop := detector.process(scene.render(pose)[0], number * drive.PERIOD_NS).loop:
            other, loops = poses[loop.match.position], loops + 1
            metres = np.linalg.norm(pose[:3, 3] - other[:3, 3])
            degrees = np.degrees(np.arccos(min(pose[:3, 2] @ other[:3, 2], 1)))
            if metres > limits.max_distance or degrees > limits.max_angle:
                print(f"{number} to {loop.match.position}: {metres:.1f} m, {degrees:.0f} degrees")
                false.append((pose, other))
    print(f"{len(false)} of {loops} loops score false; {detector.keyframe_count} keyframes")
    if false:
        shown = false[:: -(-len(false) // 6)]
        cv2.imwrite(
            str(out), np.vstack([np.hstack([scene.render(p)[0] for p in ends]) for ends in shown])
        )


if __name__ == "__main__":
    main()
