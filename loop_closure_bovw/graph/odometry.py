"""How far odometry is trusted, and how a correction spreads along it."""

import numpy as np

from . import lie

# Odometry's own covariance is seldom filled in, so it is trusted by how far it has come. These are
# standard deviations after one metre or one radian; variances add up, whatever the frame rate.
METRES_PER_METRE, METRES_PER_RADIAN = 0.03, 0.01
RADIANS_PER_METRE, RADIANS_PER_RADIAN = 0.006, 0.02
AT_REST = 0.001, 0.0003  # metres and radians
STEADY_TURN = 16.3  # the squared Mahalanobis distance that noise alone exceeds once in a thousand


def drift(steps: np.ndarray, travelled: np.ndarray, turned: np.ndarray) -> np.ndarray:
    """(N, 6, 6): the covariance of (N, 4, 4) steps, whose ways had these metres and radians."""
    chord = np.linalg.norm(steps[..., :3, 3], axis=-1)
    cosine = (np.trace(steps[..., :3, :3], axis1=-2, axis2=-1) - 1) / 2
    metres, radians = (
        np.maximum(travelled, chord),
        np.maximum(turned, np.arccos(cosine.clip(-1, 1))),
    )
    turn = AT_REST[1] ** 2 + RADIANS_PER_METRE**2 * metres + RADIANS_PER_RADIAN**2 * radians
    shift = AT_REST[0] ** 2 + METRES_PER_METRE**2 * metres + METRES_PER_RADIAN**2 * radians
    # A wrong heading moves the end by the lever from where it arose. That is the chord's middle on
    # average, and scatters along the chord, and around it if the way was longer, as in a circle.
    back = lie.inverses(steps)[..., :3, 3]
    shift = shift + turn * (chord**2 / 12 + (metres**2 - chord**2) / 20)
    spread = np.stack([shift] * 3 + [turn] * 3, axis=-1)[..., None] * np.eye(6)
    spread[..., :3, :3] -= turn[..., None, None] * lie.outer(back) / 12
    return lie.carried(spread, lie.poses_of(np.eye(3), back / 2))


def drift_between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The same between vertices of one stretch."""
    way = (np.abs(b[name] - a[name]) for name in ("travelled", "turned"))
    return drift(lie.between(a["odom_T_body"], b["odom_T_body"]), *way)


def without_steady_turn(vertices: np.ndarray, steps: np.ndarray, begins: np.ndarray) -> np.ndarray:
    """(V, 4, 4): the odometry, less any turn per metre that the solved poses prove in a piece.

    Unequal wheels or a gyro's bias err the same way all along, also where no loop reaches.
    `steps` and `begins` are as for Chain.
    """
    odometry, piece = vertices["odom_T_body"], np.cumsum(begins) - 1
    corrections = vertices["map_T_body"] @ lie.inverses(odometry)
    turns = lie.log(lie.between(np.roll(corrections, 1, axis=0), corrections))[:, 3:]
    metres = np.diff(vertices["travelled"], prepend=0).clip(0) * ~begins
    weights = metres / np.where(begins, 1, np.trace(steps[:, 3:, 3:], axis1=1, axis2=2) / 3)
    sums = np.column_stack([np.bincount(piece, weights * turn) for turn in turns.T])
    rates = sums / np.bincount(piece, weights * metres).clip(1e-9)[:, None]
    rates[(rates * sums).sum(axis=1) < STEADY_TURN] = 0
    if not rates.any():
        return odometry
    way = np.cumsum(metres)
    way -= way[begins][piece]
    turned = lie.exp(np.hstack([np.zeros_like(turns), rates[piece] * way[:, None]]))[:, :3, :3]
    moves = lie.applied(np.roll(turned, 1, axis=0), np.diff(odometry[:, :3, 3], axis=0, prepend=0))
    return lie.poses_of(turned @ odometry[:, :3, :3], np.cumsum(moves * ~begins[:, None], axis=0))


def limited(motion: str, odometry: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """The nearest poses that differ from odometry only as the motion allows."""
    if motion == "free":
        return poses
    steps = np.zeros((len(poses), 6))
    turn = poses[:, :3, :3] @ lie.transposed(odometry[:, :3, :3])
    steps[:, 5] = np.arctan2(turn[:, 1, 0] - turn[:, 0, 1], turn[:, 0, 0] + turn[:, 1, 1])
    nearest = lie.exp(steps) @ odometry
    axes = 2 if motion == "planar" else 3
    nearest[:, :axes, 3] = poses[:, :axes, 3]
    return nearest


class Chain:
    """The odometry through V vertices. What it says of two in one stretch costs one subtraction.

    Each step's covariance is moved into the frame of its stretch's first vertex, where they add up.
    """

    def __init__(self, odometry: np.ndarray, steps: np.ndarray, begins: np.ndarray) -> None:
        """`steps` has the covariance of the step to each vertex; `begins` marks first vertices."""
        firsts = np.flatnonzero(begins)
        self._local = lie.between(odometry[firsts[np.cumsum(begins) - 1]], odometry)
        self._sums = lie.carried(steps, self._local)
        for sums in np.split(self._sums, firsts[1:]):
            sums[0] = 0
            np.cumsum(sums, axis=0, out=sums)

    def step(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return lie.between(self._local[a], self._local[b])

    def covariance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Of the steps from a to b, in either order, in b's frame."""
        spread = self._spread(np.minimum(a, b), np.maximum(a, b))
        return lie.carried(spread, lie.inverses(self._local[b]))

    def bent(self, nodes: np.ndarray, poses: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The likeliest poses of the wanted vertices, given those of the nodes.

        The nodes ascend. A wanted vertex is one of them, or lies between two of its stretch.
        """
        corrections = poses @ lie.inverses(self._local[nodes])
        row = np.searchsorted(nodes, wanted, "right") - 1
        inner = np.flatnonzero(nodes[row] != wanted)
        gaps, gap = np.unique(row[inner], return_inverse=True)
        misfit = lie.log(lie.between(corrections[gaps], corrections[gaps + 1]))
        force = np.linalg.solve(self._spread(nodes[gaps], nodes[gaps + 1]), misfit[..., None])
        so_far = self._sums[wanted[inner]] - self._sums[nodes[row[inner]]]
        result = corrections[row]
        result[inner] = result[inner] @ lie.exp(lie.applied(so_far, force[gap, :, 0]))
        return result @ self._local[wanted]

    def _spread(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """A little is added for what rounding takes, so that it stays positive definite."""
        rounding = 1e-12 + 1e-14 * np.diagonal(self._sums[b], axis1=-2, axis2=-1)
        return self._sums[b] - self._sums[a] + rounding[..., None] * np.eye(6)
