"""Robots and a server in one process, with a link between them that a test can spoil."""

import shutil
from collections import deque
from contextlib import ExitStack

import numpy as np
from drives import TRUTH, view
from support import SECOND, SMALL

from loop_closure_bovw import Config, LoopDetector, Sensors
from loop_closure_bovw.fleet.member import join
from loop_closure_bovw.fleet.server import Server
from loop_closure_bovw.maps.keyframe import IDS_PER_SESSION
from loop_closure_bovw.maps.reader import read_map
from loop_closure_bovw.offline.rendering import drive


class FleetRobot:
    def __init__(self, site, name, origin=None, clock=0, **settings):
        """Its odometry's frame lies at `origin`, and its clock starts at `clock` seconds."""
        self.site, self.stamp_ns, self.period = site, clock * SECOND, SECOND
        self.odom_T_world = np.eye(4) if origin is None else origin
        self.detector = LoopDetector(Config(robot_name=name, **settings))
        site.callback(self.detector.close)
        self.graph, self.member = join(self.detector)
        self.loops, self.outcomes, self.fixes, self.inbox = [], [], [], deque()
        site.robots.append(self)

    def drive(self, frames, odometry=None, depth=True):
        for frame, pose in zip(
            frames, TRUTH[frames] if odometry is None else odometry, strict=True
        ):
            (image, ranges), self.stamp_ns = view(frame), self.stamp_ns + self.period
            poses = {"odom_T_body": self.odom_T_world @ pose, "body_T_camera": drive.BODY_T_CAMERA}
            sensors = Sensors(SMALL, ranges if depth else None, **poses)
            name, stamp = self.member.name, self.stamp_ns
            outcome = self.detector.process(image, stamp, sensors, position=frame, robot=name)
            self.outcomes.append(outcome)
            self.fixes.append(self.graph.add(outcome, sensors))
            self.member.add(outcome)
            self.site.exchange()
        return self

    def stop(self):
        self.site.robots.remove(self)
        self.graph.close()
        self.detector.close()
        return self

    @property
    def keys(self):
        return [key(outcome.frame) for outcome in self.outcomes if outcome.stored]


def key(frame):
    return frame.robot, frame.id % IDS_PER_SESSION, frame.position, frame.stamp_ns


def keys_in(path):
    with read_map(path) as file:
        return sorted(key(keyframe.frame) for keyframe, *_ in file.keyframes())


class Site(ExitStack):
    def __init__(self, loss=0.0, seed=0):
        super().__init__()
        self.robots, self.server, self.now = [], None, 0.0
        self.loss, self.rng, self.sent = loss, np.random.default_rng(seed), []

    def serve(self, **settings):
        self.detector = self.enter_context(LoopDetector(Config(**settings)))
        self.server = Server(self.detector)
        return self

    def stop_server(self):
        self.server.map.graph.close()
        self.detector.close()
        self.server = None

    def snapshot(self, path):
        """The file that a server killed now would leave at best."""
        self.detector.save_copy(path)
        return path

    def fall_back_to(self, snapshot, path):
        self.stop_server()
        shutil.copy(snapshot, path)
        self.serve(map_file=str(path))

    def robot(self, name, **settings):
        return FleetRobot(self, name, **settings)

    def exchange(self, rounds=1):
        for _ in range(rounds):
            self.now += 0.5
            for robot in self.robots:
                while robot.inbox:
                    robot.loops += robot.member.take(robot.inbox.popleft(), self.now)
                for report in robot.member.reports(self.now):
                    self.sent.append(report)
                    if self.server and self.rng.random() >= self.loss:
                        reply = self.server.answer(report, self.now)
                        robot.inbox += [reply] * (bool(reply) and self.rng.random() >= self.loss)
            while self.server and not self.server.map.graph.settled:
                self.server.map.graph.tick(self.now)

    def settle(self):
        for _ in range(500):
            self.exchange()
            waiting = (self.server.map.notices_for(r.member.name, 1) for r in self.robots)
            if all(robot.member.caught_up for robot in self.robots) and not any(waiting):
                return self.exchange(3)
        raise AssertionError("The fleet does not catch up.")

    @property
    def keys(self):
        return sorted(
            key(keyframe.frame) for keyframe in self.detector.store.map.keyframes.values()
        )
