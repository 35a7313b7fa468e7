"""Rigid transforms and their uncertainty.

`a_T_b` is the (4, 4) pose of b in a, in metres. A covariance is (6, 6), translation first, in
metres and radians, of an error applied on the right: truth = pose @ exp(error).
"""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

KINDS = ("none", "rotation", "direction", "metric")
UNKNOWN = 1e6  # the variance of what a pose does not measure
_SKEW = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)  # from a vector to its skew matrix
_AXIS = _SKEW.T / 2  # and back


@dataclass(frozen=True, slots=True)
class Pose:
    """`rotation` has no translation, and that of `direction` has length 1."""

    kind: str = "none"
    match_T_query: np.ndarray = field(default_factory=lambda: np.eye(4), compare=False)
    covariance: np.ndarray = field(default_factory=lambda: UNKNOWN * np.eye(6), compare=False)
    in_body_frame: bool = False  # otherwise between the optical frames
    reason: str = ""  # why it is not metric
    # Images and odometry move differently, so `body_T_camera` must not take it to the body.
    mounting_is_doubtful: bool = False

    def between(self, match_X: np.ndarray, query_X: np.ndarray) -> "Pose":
        """A metric pose between the bodies that carry the cameras, each X a `body_T_camera`."""
        change = adjoint(query_X)
        moved = match_X @ self.match_T_query @ inverse(query_X)
        return Pose(self.kind, moved, change @ self.covariance @ change.T, in_body_frame=True)


def transform(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    matrix = np.zeros((4, 4))
    matrix[:3, :3], matrix[:3, 3], matrix[3, 3] = rotation, np.ravel(translation), 1
    return matrix


def inverse(a_T_b: np.ndarray) -> np.ndarray:
    back = a_T_b[:3, :3].T
    return transform(back, -back @ a_T_b[:3, 3])


def moved_by(a_T_b: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The pose after a small (6,) step in its own frame."""
    return a_T_b @ transform(cv2.Rodrigues(np.array(step[3:], float))[0], step[:3])


def step_between(a_T_b: np.ndarray, a_T_c: np.ndarray) -> np.ndarray:
    """The (6,) step by which `moved_by` gets from the first pose to the second."""
    b_T_c = inverse(a_T_b) @ a_T_c
    return np.concatenate([b_T_c[:3, 3], rotation_vectors(b_T_c[None, :3, :3])[0]])


def rotation_vectors(rotations: np.ndarray) -> np.ndarray:
    """(N, 3) from (N, 3, 3). scipy takes ten times as long, and is needed only near half a turn."""
    entries = rotations.reshape(-1, 9)
    axes, cosines = entries @ _AXIS, (entries[:, ::4].sum(axis=1) - 1) / 2
    sines = np.sqrt((axes * axes).sum(axis=1)) + 1e-300
    vectors = axes * (np.arctan2(sines, cosines) / sines)[:, None]
    if (wide := cosines < -0.9).any():
        vectors[wide] = Rotation.from_matrix(rotations[wide]).as_rotvec()
    return vectors


def interpolated(before: np.ndarray, after: np.ndarray, part: float) -> np.ndarray:
    return moved_by(before, part * step_between(before, after))


def skew(vectors: np.ndarray) -> np.ndarray:
    """(..., 3, 3): the matrices of the cross product with (..., 3) vectors."""
    return (vectors @ _SKEW).reshape(*vectors.shape, 3)


def adjoint(a_T_b: np.ndarray) -> np.ndarray:
    """(..., 6, 6) from (..., 4, 4): takes a step in b's frame to the same step in a's."""
    rotation, result = a_T_b[..., :3, :3], np.zeros((*a_T_b.shape[:-2], 6, 6))
    result[..., :3, :3] = result[..., 3:, 3:] = rotation
    result[..., :3, 3:] = skew(a_T_b[..., :3, 3]) @ rotation
    return result


def from_numbers(numbers: np.ndarray | list[float]) -> np.ndarray:
    """From x y z qx qy qz qw. The quaternion need not have length 1, but must not be zero."""
    numbers = np.array(numbers, float)
    return transform(Rotation.from_quat(numbers[3:]).as_matrix(), numbers[:3])


def to_numbers(a_T_b: np.ndarray) -> np.ndarray:
    """x y z qx qy qz qw, with qw >= 0."""
    turn = rotation_vectors(a_T_b[None, :3, :3])[0]
    half = math.hypot(*turn) / 2 + 1e-300
    return np.concatenate([a_T_b[:3, 3], turn * (math.sin(half) / half / 2), [math.cos(half)]])
