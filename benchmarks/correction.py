"""Drift correction and localisation: accuracy, false loops and speed.

It fails if a target of accuracy or localisation is missed.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import common
import numpy as np
from scipy.spatial.transform import Rotation

from loop_closure_bovw import Config, Loop, LoopDetector, Outcome, Sensors
from loop_closure_bovw.geometry.evidence import Evidence
from loop_closure_bovw.geometry.pose import Pose, from_numbers, inverse, step_between
from loop_closure_bovw.graph.consensus import solve
from loop_closure_bovw.graph.corrector import DriftCorrector, Fix
from loop_closure_bovw.graph.g2o import read_g2o, write_g2o
from loop_closure_bovw.graph.graph import Graph
from loop_closure_bovw.inputs.odometry import read_trajectory
from loop_closure_bovw.maps.keyframe import Frame, Keyframe
from loop_closure_bovw.offline.pose_graph import PoseGraph, write_trajectory
from loop_closure_bovw.offline.rendering import drive
from loop_closure_bovw.recordings.recording import DecodedFrame

sys.path.append(str(Path(__file__).parent.parent / "test"))
from graphs import FALSE, city

DRIFT = {"kitti00_third": 0.0003, "euroc_v101": 0.02}  # radians a metre, see drive.drifted
# Metres: the worst live error, and the RMS error that release 0.1.1's `optimize` left.
TARGETS = {"kitti00_third": (1.5, 3.34), "euroc_v101": (0.15, 0.08)}
NEW_FRAMES, NEW_LOOPS = 1500, 60  # after a large graph, and the most that are timed
ELLIPSOID_95 = 12.59  # chi-squared with six degrees of freedom
ELSEWHERE = from_numbers([40, -25, 3, 0.1, -0.2, 0.8, 0.5])  # another origin of odometry


class Recorded(NamedTuple):
    frames: list[DecodedFrame]  # with drifting odometry
    truth: np.ndarray


def recorded(folder: Path, seed: int = 0, drift: float | None = None) -> Recorded:
    frames, trajectory = common.load(folder), read_trajectory(folder / "groundtruth.txt")
    truth = np.array([trajectory.at(frame.stamp_ns) for frame in frames])
    up = np.eye(3)[truth[:, :3, 3].std(axis=0).argmin()]
    way = drive.drifted(list(truth), seed, DRIFT[folder.name] if drift is None else drift, up)
    return Recorded(list(map(with_odometry, frames, way)), truth)


def with_odometry(frame: DecodedFrame, pose: np.ndarray) -> DecodedFrame:
    """The truth is the camera's, so this odometry has no mounting."""
    return replace(frame, sensors=replace(frame.sensors, odom_T_body=pose, body_T_camera=None))


def detected(detector: LoopDetector, frame: DecodedFrame) -> Outcome:
    return detector.process(frame.image, frame.stamp_ns, frame.sensors, position=frame.position)


def require(met: bool) -> None:
    if not met:
        sys.exit("That misses its target.")


def rms(poses: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.sum((poses - truth)[:, :3, 3] ** 2, axis=1))))


def aligned_rms(poses: np.ndarray, truth: np.ndarray) -> float:
    """After the best rigid alignment, as the absolute trajectory error is usually given."""
    ours, true = (p[:, :3, 3] - p[:, :3, 3].mean(axis=0) for p in (poses, truth))
    return float(Rotation.align_vectors(true, ours)[1] / np.sqrt(len(ours)))


MEASURES = "the final graph", "optimize", "the final graph, aligned", "optimize, aligned"


class Errors(NamedTuple):
    live: list[float]  # at each frame with a loop, from the first metric one on
    rms: list[float]  # as in MEASURES; the final graph's are of its keyframes
    used: set[int]  # the queries of the loops that the final graph uses


def corrected(run: Recorded, outcomes: Sequence[Outcome], source: LoopDetector) -> Errors:
    """These outcomes of the source, through a graph of their own."""
    blank, whole, live = LoopDetector(), PoseGraph(), []
    corrector = DriftCorrector(blank)
    for frame, outcome in zip(run.frames, outcomes, strict=True):
        if outcome.stored:
            blank.store.map.keyframes[outcome.frame.id] = source.store.map.keyframes[frame.position]
        fix = corrector.add(outcome, frame.sensors)
        whole.add(frame.position, outcome, frame.sensors)
        if fix and outcome.loop and (live or outcome.loop.pose.kind == "metric"):
            graph, match = corrector.graph, outcome.loop.match
            first_visit = graph.poses[np.searchsorted(graph.vertices["id"], match.id)]
            true = inverse(run.truth[match.position]) @ run.truth[frame.position]
            live.append(np.linalg.norm((inverse(first_visit) @ fix.map_T_body - true)[:3, 3]))
    corrector.close()
    graph = corrector.graph
    with tempfile.TemporaryDirectory() as folder:
        whole.write(Path(folder))
        optimized = solve(read_g2o(Path(folder, "graph.g2o")), final=True).poses
    rows = np.isin(graph.vertices["id"], list(blank.store.map.keyframes))
    pairs = (graph.poses[rows], run.truth[graph.vertices["position"][rows]]), (optimized, run.truth)
    errors = [measure(*pair) for measure in (rms, aligned_rms) for pair in pairs]
    return Errors(live, errors, set(graph.loops["query"][graph.used].tolist()))


def falsified(
    run: Recorded, outcomes: list[Outcome], length: int, rng: np.random.Generator
) -> tuple[list[Outcome], list[Outcome]]:
    """A fifth of the loops in runs of this length: led to another place, and simply left out.

    The loops of a run agree exactly with one wrong placement of the robot.
    """
    loops = [n for n, outcome in enumerate(outcomes) if outcome.loop]
    keyframes = [outcome.frame for outcome in outcomes if outcome.stored]
    places, false, without = run.truth[:, :3, 3], list(outcomes), list(outcomes)
    extent = np.ptp(places, axis=0).max()
    slots, count = len(loops) // length, max(round(len(loops) / 5 / length), 1)
    for slot in rng.choice(slots, count, replace=False):
        queries = loops[slot * length :][:length]
        earlier = [frame for frame in keyframes if frame.position < queries[0] - 5]
        distances = [np.linalg.norm(places[f.position] - places[queries[0]]) for f in earlier]
        far = np.flatnonzero(np.greater(distances, min(extent / 10, np.median(distances))))
        start = earlier[rng.choice(far)].position
        shift = run.truth[start] @ inverse(run.truth[queries[0]])
        for query in queries:
            fake = shift @ run.truth[query]
            match = min(earlier, key=lambda f: np.linalg.norm(places[f.position] - fake[:3, 3]))
            loop = outcomes[query].loop
            pose = replace(
                next(o.loop.pose for o in outcomes if o.loop and o.loop.pose.kind == "metric"),
                match_T_query=inverse(run.truth[match.position]) @ fake,
            )
            false[query] = replace(outcomes[query], loop=replace(loop, match=match, pose=pose))
            without[query] = replace(outcomes[query], loop=None)
    return false, without


def accuracy(folder: Path, trials: int) -> None:
    run, detector = recorded(folder), LoopDetector()
    outcomes = [detected(detector, frame) for frame in run.frames]
    clean, odometry = (
        corrected(run, outcomes, detector),
        [f.sensors.odom_T_body for f in run.frames],
    )
    print(
        f"{folder.name}: live, relative to the first visit, median {np.median(clean.live):.3f} m "
        f"and worst {max(clean.live):.3f} m in {len(clean.live)} frames; RMS of odometry "
        f"{rms(np.array(odometry), run.truth):.3f} m, the final graph {clean.rms[0]:.3f} m, "
        f"optimize {clean.rms[1]:.3f} m"
    )
    live, final = TARGETS[folder.name]
    require(max(clean.live) <= live and max(clean.rms[:2]) <= final)
    for length in (1, 5)[: 2 * bool(trials)]:
        rng = np.random.default_rng(length)
        pairs = [falsified(run, outcomes, length, rng) for _ in range(trials)]
        results = [[corrected(run, version, detector) for version in pair] for pair in pairs]
        believed = sum(
            without[query].loop is None
            for (_, without), (result, _) in zip(pairs, results, strict=True)
            for query in result.used
        )
        print(f"    a fifth false, in runs of {length}: {believed} believed in {trials} trials")
        errors = np.array([[result.rms for result in pair] for pair in results])
        growths, harms = errors[:, 0] / clean.rms - 1, errors[:, 0] / errors[:, 1] - 1
        for name, growth, harm in zip(MEASURES, growths.T, harms.T, strict=True):
            print(
                f"        {name}: the error grows by a median of {np.median(growth):+.1%}, at "
                f"worst {growth.max():+.1%}, by over 10% in {np.sum(growth > 0.1)} trials; "
                f"at worst {harm.max():+.1%} over leaving them out"
            )


def driven(config: Config, frames: Sequence[DecodedFrame]) -> list[tuple[Outcome, Fix | None]]:
    with LoopDetector(config) as detector:
        corrector = DriftCorrector(detector)
        outcomes = ((detected(detector, frame), frame.sensors) for frame in frames)
        results = [(outcome, corrector.add(outcome, sensors)) for outcome, sensors in outcomes]
        corrector.close()
    return results


def localisation(data: Path, scratch: Path, drift: float) -> None:
    """The errors include the map's own drift."""
    run = recorded(data / "euroc_v101", drift=drift)
    half, config = len(run.frames) // 2, Config(map_file=str(scratch / f"{drift}.map"))
    driven(config, run.frames[:half])
    second = [with_odometry(f, ELSEWHERE @ f.sensors.odom_T_body) for f in run.frames[half:]]
    for only in (True, False):
        results = driven(replace(config, localise_only=only), second)
        first = next(n for n, (_, fix) in enumerate(results) if fix)
        needed = sum(bool(o.loop and o.loop.pose.kind == "metric") for o, _ in results[: first + 1])
        fixes = [(fix, run.truth[o.frame.position]) for o, fix in results if fix]
        errors = np.array([step_between(fix.map_T_body, true) for fix, true in fixes])
        metres = np.linalg.norm(errors[:, :3], axis=1)
        squared = [
            e @ np.linalg.solve(f.covariance, e) for e, (f, _) in zip(errors, fixes, strict=True)
        ]
        print(
            f"euroc_v101's second half, drift {drift}, localise_only {only}: localised at metric "
            f"loop {needed}, in {len(fixes)} of {len(second)} frames; median "
            f"{np.median(metres):.3f} m, worst {metres.max():.3f} m; "
            f"{np.mean(np.less(squared, ELLIPSOID_95)):.0%} inside the 95% ellipsoid"
        )
        require(needed <= 3 and metres.max() < 0.5 and np.median(metres) <= 0.1)
    other = recorded(data / "kitti00_third").frames[:150]
    fixes = [fix for _, fix in driven(replace(config, localise_only=True), other) if fix]
    print(f"    kitti00_third in that map: localised in {len(fixes)} of {len(other)} frames")
    require(not fixes)


def speed(scratch: Path, keyframes: int) -> None:
    for false_share in (0, 0.2):
        new_loops(city(keyframes + NEW_FRAMES, false_share)[0], false_share)
        whole_run(city(2 * keyframes, false_share, every=10)[0], false_share, scratch)


def new_loops(graph: Graph, false_share: float) -> None:
    """From a frame's outcome to its corrected pose. The camera is so slow that each loop solves."""
    known, detector = len(graph.vertices) - NEW_FRAMES, LoopDetector()
    old = solve(graph.extended([], [], graph.vertices["id"][known:]))
    detector.store.record(**old.records())
    corrector, seconds = DriftCorrector(detector), []
    loops = {loop["query"]: loop for loop in graph.loops}
    for number in range(known, len(graph.vertices)):
        frame, loop = Frame(number, number, number * 10**9), None
        if (edge := loops.get(number)) is not None:
            match = Frame(int(edge["match"]), 0, 0)
            detector.store.map.keyframes[match.id] = Keyframe(match, None)
            pose = Pose("metric", edge["match_T_query"], edge["covariance"])
            loop = Loop(frame, match, 1.0, 1.0, Evidence(), pose, True)
        sensors = Sensors(odom_T_body=graph.vertices["odom_T_body"][number])
        start, solves = time.perf_counter(), corrector.solves
        corrector.add(Outcome(frame, loop, stored=True), sensors)
        seconds += [time.perf_counter() - start] * (corrector.solves > solves)
        if len(seconds) == NEW_LOOPS:
            break
    print(
        f"{len(seconds)} new loops among {known:,} keyframes and {len(old.loops)} loops, "
        f"{false_share:.0%} false: in effect after a median of {np.median(seconds):.3f} s, at "
        f"worst {max(seconds):.3f} s"
    )


def whole_run(graph: Graph, false_share: float, scratch: Path) -> None:
    write_g2o(scratch / "graph.g2o", graph)
    write_trajectory(scratch / "odometry.txt", range(len(graph.poses)), graph.poses)
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("bovw"), "optimize", scratch]
    subprocess.run(command, check=True, capture_output=True)
    seconds = time.perf_counter() - start
    solved = np.array([*map(from_numbers, read_trajectory(scratch / "optimized.txt").numbers)])
    match, query = (end[graph.loops["inliers"] != FALSE] for end in graph.ends)
    gaps = [
        np.median(np.linalg.norm((poses[match] - poses[query])[:, :3, 3], axis=1))
        for poses in (graph.poses, solved)
    ]
    print(
        f"bovw optimize of {len(solved):,} frames and {len(graph.loops)} loops, "
        f"{false_share:.0%} false: {seconds:.1f} s; the ends of true loops were a median of "
        f"{gaps[0]:.0f} m apart, and are {gaps[1]:.2f} m"
    )


@click.command()
@click.argument("data", type=Path)
@click.argument("parts", nargs=-1, type=click.Choice(["accuracy", "localisation", "speed"]))
@click.option("--trials", default=20, help="Of each kind of false loop.")
@click.option("--keyframes", default=10_000, help="For speed; optimize gets twice as many frames.")
def main(data: Path, parts: tuple[str, ...], trials: int, keyframes: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if "accuracy" in parts or not parts:
            for name in DRIFT:
                accuracy(data / name, trials)
        if "localisation" in parts or not parts:
            for drift in (0.0, 0.002, DRIFT["euroc_v101"]):
                localisation(data, Path(scratch), drift)
        if "speed" in parts or not parts:
            speed(Path(scratch), keyframes)


if __name__ == "__main__":
    main()
