"""The server's loops on their way to a robot."""

from collections.abc import Iterable

import numpy as np

from ..geometry.evidence import Evidence
from ..geometry.pose import KINDS, Pose
from ..geometry.sensors import Sensors, usable
from ..maps import format as fmt
from ..maps.keyframe import Frame
from ..network.evidence import PatchEvidence
from ..outcome import Loop
from .entries import check_frame, check_text
from .packing import checking, pack, unpack

_LOOP = {"confidence": fmt.REAL, "similarity": fmt.REAL}
_EVIDENCE = {"matches": fmt.INTEGER, "inliers": fmt.INTEGER, "model": fmt.TEXT}
_POSE = {"kind": fmt.TEXT, "reason": fmt.TEXT, "in_body_frame": fmt.FLAG}
_POSE |= {"match_T_query": fmt.POSE, "covariance": fmt.array(np.float64, 6, 6)}
_PARTS = {"query": fmt.FRAME, "match": fmt.FRAME, "evidence": _EVIDENCE, "pose": _POSE}
_RECOGNISERS = {kind.recogniser: kind for kind in (Evidence, PatchEvidence)}


def encode(loop: Loop) -> bytes:
    rows = {part: fmt.written_columns(getattr(loop, part), _PARTS[part]) for part in _PARTS}
    return pack(rows | {"loop": fmt.written_columns(loop, _LOOP) | {"by": loop.recogniser}})


def bundle(notices: Iterable[bytes]) -> bytes:
    return pack({"notices": {str(number): notice for number, notice in enumerate(notices)}})


def decode(bundled: bytes) -> list[Loop]:
    """Raises BovwError unless all of them can be published."""
    with checking("A loop from the server"):
        return [_loop(notice) for notice in unpack(bundled)["notices"].values()]


def _loop(notice: bytes) -> Loop:
    rows = unpack(notice)
    read = {part: fmt.read_columns(rows[part], columns) for part, columns in _PARTS.items()}
    query, match, pose = Frame(**read["query"]), Frame(**read["match"]), Pose(**read["pose"])
    evidence = _RECOGNISERS[rows["loop"]["by"]](**read["evidence"])
    for frame in (query, match):
        check_frame(frame)
    check_text(pose.reason + evidence.model)
    counted = all(0 <= count < 2**32 for count in (evidence.matches, evidence.inliers))
    rigid = not usable(Sensors(odom_T_body=pose.match_T_query), (0, 0)).fault
    if not (counted and rigid and pose.kind in KINDS and np.isfinite(pose.covariance).all()):
        raise ValueError("its pose or its counts are unsound")
    found = fmt.read_columns(rows["loop"], _LOOP)
    return Loop(query, match, found["confidence"], found["similarity"], evidence, pose, True)
