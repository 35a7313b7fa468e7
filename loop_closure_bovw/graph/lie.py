"""Rigid transforms by the thousand: (N, 4, 4) poses, and (N, 6) steps with translation first."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.pose import adjoint, rotation_vectors, skew


def transposed(matrices: np.ndarray) -> np.ndarray:
    return matrices.swapaxes(-1, -2)


def applied(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...j->...i", matrices, vectors)


def outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., :, None] * vectors[..., None, :]


def poses_of(rotations: np.ndarray, translations: np.ndarray) -> np.ndarray:
    poses = np.zeros((*translations.shape[:-1], 4, 4))
    poses[..., :3, :3], poses[..., :3, 3], poses[..., 3, 3] = rotations, translations, 1
    return poses


def inverses(poses: np.ndarray) -> np.ndarray:
    back = transposed(poses[..., :3, :3])
    return poses_of(back, -applied(back, poses[..., :3, 3]))


def between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """inverse(a) @ b. Subtracting first keeps it exact far from the origin."""
    back = transposed(a[..., :3, :3])
    return poses_of(back @ b[..., :3, :3], applied(back, b[..., :3, 3] - a[..., :3, 3]))


def rigid(poses: np.ndarray) -> np.ndarray:
    """With rotations that rounding has bent made orthonormal again, by Newton's iteration."""
    turn = poses[..., :3, :3]
    while np.abs(error := transposed(turn) @ turn - np.eye(3)).max(initial=0) > 1e-13:
        turn = turn - turn @ error / 2
    return poses_of(turn, poses[..., :3, 3])


def carried(covariances: np.ndarray, a_T_b: np.ndarray) -> np.ndarray:
    """Covariances of errors in b's frame, in a's."""
    change = adjoint(a_T_b)
    return change @ covariances @ transposed(change)


def exp(steps: np.ndarray) -> np.ndarray:
    shift, turn = steps[:, :3], steps[:, 3:]
    angle = np.maximum(np.linalg.norm(turn, axis=1, keepdims=True), 1e-4)
    once = applied(crossing := skew(turn), shift)
    bent = (1 - np.cos(angle)) * once + (1 - np.sin(angle) / angle) * applied(crossing, once)
    turns = Rotation.from_rotvec(turn).as_matrix() if len(steps) else np.empty((0, 3, 3))
    return poses_of(turns, shift + bent / angle**2)


def log(poses: np.ndarray) -> np.ndarray:
    shift, turn = poses[:, :3, 3], rotation_vectors(poses[:, :3, :3])
    half = np.maximum(np.linalg.norm(turn, axis=1, keepdims=True), 1e-4) / 2
    once = applied(crossing := skew(turn), shift)
    twice = (1 - half / np.tan(half)) / (2 * half) ** 2 * applied(crossing, once)
    return np.hstack([shift - once / 2 + twice, turn])


def mahalanobis(errors: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """(N,): squared distances."""
    return (errors * np.linalg.solve(covariances, errors[..., None])[..., 0]).sum(axis=-1)
