"""The server's map, which takes each robot's frames once and in order."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import replace
from itertools import islice

import numpy as np

from ..detector import LoopDetector
from ..errors import BovwError
from ..geometry.evidence import Evidence
from ..geometry.pose import KINDS, Pose
from ..geometry.relative_pose import in_chosen_frame
from ..geometry.sensors import Sensors
from ..maps.keyframe import IDS_PER_SESSION, Frame, Keyframe
from ..maps.records import Notice, Origin
from ..outcome import Loop, Outcome
from . import entries, notices
from .entries import Entry, running
from .messages import Report
from .origins import count_as_taken, trace_old_sessions
from .shared_graph import SharedGraph


class SharedMap:
    """A frame's keyframe, vertex, loop and notice reach the file in one commit with its number."""

    def __init__(self, detector: LoopDetector) -> None:
        if detector.config.localise_only:
            raise BovwError("localise_only does not apply to the server, which stores keyframes")
        self._detector, self._store = detector, detector.store
        self._records = self._store.records
        detector.config = detector.config.updated({"pose_frame": "camera"})  # each robot chooses
        self._in_body_frame = detector.config.updated({"pose_frame": "body"})
        self.graph = SharedGraph(detector)
        trace_old_sessions(self._store)
        count_as_taken(self._store)
        self._sessions = {origin.token: origin.id for origin in self._records.origins.values()}
        self._notices: defaultdict[str, dict[int, bytes]] = defaultdict(dict)  # by robot
        for notice in self._records.notices.values():
            self._notices[notice.robot][notice.id] = notice.content
        self._met: defaultdict[str, set[str]] = defaultdict(set)
        for origin in self._records.origins.values():
            for other in origin.met.splitlines():
                self._meet(origin.robot, other)

    def origin(self, token: str) -> Origin | None:
        return self._records.origins.get(self._sessions.get(token, -1))

    def met(self, robot: str) -> list[str]:
        return sorted(self._met[robot])

    def notices_for(self, robot: str, most: int) -> dict[int, bytes]:
        """The oldest, by id."""
        return dict(islice(self._notices[robot].items(), most))

    def delivered(self, robot: str, notice_id: int) -> None:
        if self._notices[robot].pop(notice_id, None):
            self._store.record(notices={notice_id: None})

    def take(self, report: Report, own: Container[str]) -> None:
        """The frame of a report. `own` has the tokens of the sessions that its robot holds.

        Raises BovwError, having changed nothing, if the frame is unsound.
        """
        entry = entries.decode(report.frame, self._detector.config)
        origin, view, known = self.origin(report.session), entry.view, self._store.map
        if view and view.patches and "deep_fingerprint" not in self._records.notes:
            raise BovwError("The frame has patches, but its robot has named no deep_model")
        earlier = None
        if origin and entry.earlier:
            before = known.described(origin.id * IDS_PER_SESSION + running(entry.earlier["id"]))
            earlier = entries.with_ranges(before, entry.earlier) if before else None

        with self._store.together():
            if origin is None:
                number = self._sessions[report.session] = self._store.begin_session()
                origin = Origin(number, report.session, entry.robot, entry.session)
            origin = self._keep(origin._replace(taken=report.number))
            if earlier:
                self._store.update(earlier)
            frame_id, found = origin.id * IDS_PER_SESSION + report.number, None
            if view:
                view = replace(view, frame=replace(view.frame, id=frame_id, robot=origin.robot))
                found = self._detector.adopt(view, origin.id, entry.stored).loop
            other = self._records.origins[found.match.session] if found else origin
            if found and other.robot != origin.robot and origin.robot and other.robot:
                self._meet(origin.robot, other.robot)
                met = "\n".join(sorted({*origin.met.splitlines(), other.robot}))
                self._keep(origin._replace(met=met))
            if other.token in own:  # the robot looks for those itself, in every frame
                found = None
            self._add_to_graph(entry._replace(view=view), frame_id, origin.robot, found)
            if found and view and found.published and found.match.id in known.keyframes:
                self._notify(report, found, view)

    def _keep(self, origin: Origin) -> Origin:
        self._store.record(origins={origin.id: origin})
        return origin

    def _meet(self, robot: str, other: str) -> None:
        self._met[robot].add(other)
        self._met[other].add(robot)

    def _add_to_graph(self, entry: Entry, frame_id: int, robot: str, found: Loop | None) -> None:
        """With one loop: the server's, unless the robot's own has the better kind of pose."""
        view, vertex, edge = entry.view, entry.vertex, entry.loop
        if view:
            frame, stretch, odom_T_body = view.frame, view.stretch, view.odom_T_body
        if vertex:
            frame = Frame(frame_id, vertex.position, vertex.stamp_ns, robot=robot)
            stretch, odom_T_body = vertex.stretch, vertex.odom_T_body
        loop, mounting = found, view.body_T_camera if view else None
        other = self.origin(entry.match_token)
        if edge and other and (found is None or KINDS.index(found.pose.kind) < edge.kind):
            match = Frame(other.id * IDS_PER_SESSION + running(edge.match), 0, 0)
            mountings = edge.match_mounting, edge.query_mounting
            between_bodies = all(np.array_equal(each, np.eye(4)) for each in mountings)
            pose = Pose(KINDS[edge.kind], edge.match_T_query, edge.covariance, between_bodies)
            evidence, mounting = Evidence(inliers=edge.inliers), edge.query_mounting
            loop = Loop(frame, match, edge.confidence, 0.0, evidence, pose, False)
        outcome = Outcome(frame, loop, stored=entry.stored, stretch=stretch)
        self.graph.add(outcome, Sensors(odom_T_body=odom_T_body, body_T_camera=mounting))

    def _notify(self, report: Report, loop: Loop, query: Keyframe) -> None:
        pose, match = loop.pose, self._store.map.keyframes[loop.match.id]
        if report.pose_frame == "body":
            pose = in_chosen_frame(pose, query, match, self._in_body_frame)
        ends = {"query": self._as_at_home(loop.query), "match": self._as_at_home(loop.match)}
        content = notices.encode(replace(loop, pose=pose, **ends))  # type: ignore[arg-type]
        self._notices[report.robot][query.id] = content
        self._store.record(notices={query.id: Notice(query.id, report.robot, content)})

    def _as_at_home(self, frame: Frame) -> Frame:
        """With the id by which its own robot knows it."""
        session = self._records.origins[frame.session].session
        return replace(frame, id=session * IDS_PER_SESSION + running(frame.id))
