"""A fleet with each robot and the server in a network namespace of its own.

It needs root, iproute2 and iptables.
"""

import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import common
import numpy as np
from namespaces import Network

from loop_closure_bovw import Config, LoopDetector
from loop_closure_bovw.graph import open_graph
from loop_closure_bovw.maps.reader import read_map
from loop_closure_bovw.maps.records import Vertex
from loop_closure_bovw.offline.evaluation import score

CLOCKS = {"ann": 1_800_000_000, "bob": 1}  # in seconds, at the first frame of the sequence
PASS, RATE, LAG = 200, 10, 10  # frames of one pass, frames a second, and frames in a convoy
LOSS, PARTITION_SECONDS = 0.1, 60


class Site:
    def __init__(self, network: Network, folder: Path) -> None:
        self.network, self.folder, self.map = network, folder, folder / "site.map"
        network.add("server")

    def serve(self, *prefix: object) -> None:
        command = Path(sys.executable).with_name("loop_closure_server")
        with (self.folder / "server.log").open("a") as log:
            self.server = self.network.start(
                *("server", *prefix, command, "--ros-args", "-p", f"map_file:={self.map}"),
                stderr=log,
            )

    def keyframes(self) -> Counter:
        """Stops the server."""
        self.server.send_signal(signal.SIGINT)
        assert self.server.wait() == 0, (self.folder / "server.log").read_text()
        with read_map(self.map) as file:
            return Counter((k.frame.robot, k.frame.stamp_ns // 10**9) for k, *_ in file.keyframes())


class Robot:
    """Its methods are those of fleet_robot.Driver."""

    def __init__(self, site: Site, name: str, *source: object, **settings: object) -> None:
        site.network.add(name)
        script, pipe = Path(__file__).with_name("fleet_robot.py"), subprocess.PIPE
        self.process = site.network.start(name, sys.executable, script, stdin=pipe, stdout=pipe)
        self.name = name
        self.ask(name, settings | {"map_file": str(site.folder / f"{name}.map")}, *source)

    def ask(self, *command: object) -> object:
        print(json.dumps(command), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def drive(self, first: int, last: int, rate: float = RATE) -> None:
        self.ask("drive", first, last, rate, CLOCKS[self.name])

    def catch_up(self) -> float:
        """Returns the seconds that it took."""
        start = time.monotonic()
        self.ask("catch_up")
        return time.monotonic() - start


@contextmanager
def new_site() -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as folder, Network() as network:
        yield Site(network, Path(folder))


def one_after_the_other(_site: Site, ann: Robot, bob: Robot) -> None:
    ann.drive(0, PASS)
    ann.catch_up()
    bob.drive(PASS, 2 * PASS)


def in_convoy(_site: Site, ann: Robot, bob: Robot) -> None:
    for frame in range(PASS + LAG):
        ann.drive(min(frame, PASS), min(frame + 1, PASS), 2 * RATE)
        bob.drive(max(PASS + frame - LAG, PASS), max(PASS + frame - LAG + 1, PASS), 2 * RATE)


def rough(site: Site, ann: Robot, bob: Robot) -> None:
    site.network.lose(LOSS)
    ann.drive(0, PASS)
    print(f"  ann has caught up {ann.catch_up():.0f} s after her drive", flush=True)
    bob.drive(PASS, PASS + 40)
    site.network.cut("bob")
    bob.drive(PASS + 40, PASS + 130, 90 / PARTITION_SECONDS)
    site.network.cut("bob", apart=False)
    print(f"  bob has caught up {bob.catch_up():.0f} s after the partition", flush=True)
    bob.drive(PASS + 130, PASS + 160)
    site.server.kill()
    site.server.wait()
    bob.drive(PASS + 160, PASS + 180)
    site.serve()
    bob.drive(PASS + 180, 2 * PASS)
    print(f"  bob has caught up {bob.catch_up():.0f} s after his drive, past the kill -9")
    print(f"  {site.network.dropped_part('server'):.1%} of the server's packets were dropped")


SCENARIOS = {"clean": one_after_the_other, "convoy": in_convoy, "rough": rough}


@click.group()
def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the namespaces are removed


@main.command()
@click.argument("data", type=Path)
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)))
def loops(data: Path, names: tuple[str, ...]) -> None:
    """Recall, false loops and keyframes of two robots that drive a pass of gardens_day each."""
    folder = data.resolve() / "gardens_day"
    truth = common.truth_of(folder)
    alone = common.play(LoopDetector(Config()), common.load(folder)).score(truth)
    print(f"one robot: recall {alone.recall:.1%}, {len(alone.false)} false", flush=True)
    for name in names or SCENARIOS:
        with new_site() as site:
            site.serve()
            robots = [Robot(site, robot, str(folder)) for robot in CLOCKS]
            for robot in robots:
                robot.catch_up()
            SCENARIOS[name](site, *robots)
            for robot in robots:
                robot.catch_up()
            results = [robot.ask("wait", 4) or robot.ask("result") for robot in robots]
            claims = []
            for *ends, confidence in itertools.chain(*(result["loops"] for result in results)):
                match, query = sorted(second - CLOCKS[robot] for robot, second in ends)
                claims.append((query, match, confidence))
            queries = Counter(tuple(loop[0]) for result in results for loop in result["loops"])
            found, held = score(truth, claims), site.keyframes()
            made = Counter(tuple(key) for result in results for key in result["keyframes"])
            print(
                f"{name}: recall {found.recall:.1%}, {len(found.false)} false, "
                f"{queries.total() - len(queries)} frames with two loops; of {made.total()} "
                f"keyframes the server lacks {(made - held).total()}, and has "
                f"{(held - made).total()} too many",
                flush=True,
            )


@main.command()
@click.argument("data", type=Path)
def wire(data: Path) -> None:
    """All that a robot sends while it drives, for each keyframe. Here each frame is one."""
    count = 100
    for source in (str(data.resolve() / "gardens_day"), "depth", "odometry"):
        with new_site() as site:
            site.serve()
            robot = Robot(site, "ann", source, count, max_keyframe_overlap=1.0)
            robot.catch_up()
            before = site.network.sent_bytes("ann")
            robot.drive(0, count)
            robot.catch_up()
            sent, frames = site.network.sent_bytes("ann") - before, site.keyframes().total()
            print(
                f"{Path(source).name}: {sent / frames / 1e3:.1f} kB for each of {frames} keyframes"
            )


def record(path: Path, frames: list) -> int:
    """A robot's map with nearly every frame as a keyframe. Returns their number."""
    with LoopDetector(Config(map_file=str(path), max_keyframe_overlap=1.0)) as detector:
        graph = open_graph(detector)
        for frame in frames:
            graph.add(detector.process(frame.image, frame.stamp_ns, frame.sensors), frame.sensors)
        return detector.keyframe_count


def fill_site(path: Path, data: Path, size: int) -> None:
    """With keyframes of other places, along a straight line of odometry."""
    with LoopDetector(Config()) as detector:
        common.fill(detector, itertools.islice(common.collages(data), size))
        poses = np.tile(np.eye(4), (size, 1, 1))
        poses[:, 0, 3] = range(size)
        line = (Vertex(n, 0, n, n * 10**9, poses[n], float(n), 0.0) for n in range(size))
        detector.store.record(vertices={vertex.id: vertex for vertex in line})
        detector.save_copy(path)


@main.command()
@click.argument("data", type=Path)
@click.option("--size", default=10_000, help="Keyframes in the server's map at the start.")
@click.option("--frames", "count", default=200, help="Of each robot.")
def speed(data: Path, size: int, count: int) -> None:
    """Keyframes a second on one core, from six robots that have their whole maps to send.

    They come in pairs on one route, and the third pair has depth and odometry.
    """
    from fleet_robot import frames_of

    gardens, lip6 = (common.load(data / name) for name in ("gardens_day", "lip6_outdoor"))
    street = frames_of("depth", 2 * count)
    drives = gardens, gardens[PASS:], lip6, lip6[460:], street[::2], street[1::2]
    server_core, *others = os.sched_getaffinity(0)
    with new_site() as site:
        fill_site(site.map, data, size)
        total = sum(record(site.folder / f"r{n}.map", d[:count]) for n, d in enumerate(drives))
        os.sched_setaffinity(0, others)
        robots = [Robot(site, f"r{n}") for n in range(len(drives))]
        site.serve("taskset", "-c", server_core)
        while not robots[0].ask("server_frames"):
            robots[0].ask("wait", 0.1)
        used = common.cpu_seconds(site.server.pid)
        for robot in robots:
            robot.catch_up()
        used = common.cpu_seconds(site.server.pid) - used
        counts = robots[0].ask("wait", 1.5) or robots[0].ask("server_frames")
        busy = [(seconds, frames) for seconds, frames in counts if 0 < frames < total]
        (start, first), (end, last) = busy[0], busy[-1]
        print(
            f"{(last - first) / (end - start):.0f} keyframes a second, over {last - first} of "
            f"{total}; {1e3 * used / (total - counts[0][1]):.1f} ms of CPU each; the map ends "
            f"with {site.keyframes().total() - size} more than its {size}"
        )


if __name__ == "__main__":
    main()
