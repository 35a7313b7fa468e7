"""Rendered drives with depth and odometry, through a detector and its pose graph."""

import functools
from typing import NamedTuple

import numpy as np
from support import SECOND, SMALL, street

from loop_closure_bovw import Config, LoopDetector, Sensors
from loop_closure_bovw.graph import open_graph
from loop_closure_bovw.offline.rendering import drive

LAP = 50  # frames
TRUTH = np.array(drive.laps(3, LAP))


@functools.cache
def view(frame, seed=0):
    return street(seed).render(TRUTH[frame] @ drive.BODY_T_CAMERA)


class Driven(NamedTuple):
    outcomes: list
    fixes: list
    lost: list
    errors: np.ndarray  # metres, or NaN without a fix
    graph: object


def driven(frames, odometry, seed=0, start=0, robot="", period=SECOND, **settings):
    """These frames of TRUTH."""
    outcomes, fixes, lost = [], [], []
    with LoopDetector(Config(**{"correct_drift": True, **settings})) as detector:
        graph = open_graph(detector)
        for number, (frame, pose) in enumerate(zip(frames, odometry, strict=True), start):
            image, depth = view(frame, seed)
            sensors = Sensors(SMALL, depth, odom_T_body=pose, body_T_camera=drive.BODY_T_CAMERA)
            outcomes.append(detector.process(image, number * period, sensors, robot=robot))
            fixes.append(graph.add(outcomes[-1], sensors))
            lost.append(graph.lost)
        graph.close()
    errors = [
        np.linalg.norm((fix.map_T_body - TRUTH[frame])[:3, 3]) if fix else np.nan
        for frame, fix in zip(frames, fixes, strict=True)
    ]
    return Driven(outcomes, fixes, lost, np.array(errors), graph)


def mapped(path, frames=range(LAP), origin=None, **settings):
    """With exact odometry, in the true frame or another."""
    odometry = TRUTH[frames] if origin is None else origin @ TRUTH[frames]
    return driven(frames, odometry, map_file=str(path), **settings)
