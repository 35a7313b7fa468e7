"""What matched rays say about a pose: the equations that refine it, their errors, and ranges."""

import math

import numpy as np

from ..kernels.compiling import inlined, kernel


@inlined
def _turn_back(pose: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        pose[0, 0] * x + pose[1, 0] * y + pose[2, 0] * z,
        pose[0, 1] * x + pose[1, 1] * y + pose[2, 1] * z,
        pose[0, 2] * x + pose[1, 2] * y + pose[2, 2] * z,
    )


@inlined
def _cross(a: tuple[float, ...], b: tuple[float, ...]) -> tuple[float, float, float]:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _dot(a: tuple[float, ...], b: tuple[float, ...]) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _accumulate(
    system: np.ndarray, slope: tuple[float, ...], residual: float, weight: float
) -> None:
    """Add one equation to the (7, 6) information matrix with the gradient below it."""
    for i in range(6):
        system[6, i] += weight * slope[i] * residual
        for j in range(6):
            system[i, j] += weight * slope[i] * slope[j]


@kernel
def point_equations(
    pose: np.ndarray, query: np.ndarray, match: np.ndarray, ranges: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's miss is split across and along its epipolar line; range noise acts along it."""
    system, errors = np.zeros((7, 6)), np.empty(len(query))
    origin = _turn_back(pose, -pose[0, 3], -pose[1, 3], -pose[2, 3])
    for n in range(len(query)):
        ray, far = _turn_back(pose, match[n, 0], match[n, 1], match[n, 2]), ranges[n, 0]
        point = (origin[0] + far * ray[0], origin[1] + far * ray[1], origin[2] + far * ray[2])
        seen = (query[n, 0], query[n, 1], query[n, 2])
        across = _cross(seen, (ray[0] + 1e-7, ray[1], ray[2]))
        along = _cross(across, seen)
        size = _dot(across, across) * _dot(point, point) + 1e-30
        plain = size * noise[n] ** 2
        unsure = plain + (_dot(along, ray) * ranges[n, 1]) ** 2
        off, on = _dot(across, point), _dot(along, point)
        ahead = _dot(seen, point) > 0
        errors[n] = math.sqrt(off * off / plain + on * on / unsure) if ahead else 1e3
        robust = 1 / (1 + (errors[n] / 2) ** 2)
        # Slopes are taken at the likeliest range. At the measured one its noise would bias the fit.
        far -= on * _dot(along, ray) * ranges[n, 1] ** 2 / unsure
        point = (origin[0] + far * ray[0], origin[1] + far * ray[1], origin[2] + far * ray[2])
        for axis, miss, variance in ((across, off, plain), (along, on, unsure)):
            slope = (-axis[0], -axis[1], -axis[2]) + _cross(axis, point)
            _accumulate(system, slope, miss, robust / variance)
    for i in range(6):
        system[i, i] += 1e-6
    return system[:6], system[6], errors


@kernel
def epipolar_equations(
    pose: np.ndarray, query: np.ndarray, match: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sampson's error on the sphere, with one more equation that holds the translation's length."""
    system, errors = np.zeros((7, 6)), np.empty(len(query))
    base = _turn_back(pose, pose[0, 3], pose[1, 3], pose[2, 3])
    for n in range(len(query)):
        ray = _turn_back(pose, match[n, 0], match[n, 1], match[n, 2])
        seen = (query[n, 0], query[n, 1], query[n, 2])
        normal, other = _cross(ray, base), _cross(base, seen)
        variance = (_dot(normal, normal) + _dot(other, other)) / 2 * noise[n] ** 2 + 1e-30
        miss = _dot(seen, normal)
        errors[n] = abs(miss) / math.sqrt(variance)
        robust = 1 / (1 + (errors[n] / 2) ** 2)
        _accumulate(system, _cross(seen, ray) + _cross(seen, normal), miss, robust / variance)
    _accumulate(system, base + (0.0, 0.0, 0.0), math.sqrt(_dot(base, base)) - 1, 1e8)
    for i in range(6):
        system[i, i] += 1e-6
    return system[:6], system[6], errors


@kernel
def rotation_equations(
    rotation: np.ndarray, query: np.ndarray, match: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rays' (3, 3) correlation, in which those that this rotation misses count for less."""
    correlation, errors = np.zeros((3, 3)), np.empty(len(query))
    for n in range(len(query)):
        ray = _turn_back(rotation, match[n, 0], match[n, 1], match[n, 2])
        miss = (ray[0] - query[n, 0], ray[1] - query[n, 1], ray[2] - query[n, 2])
        errors[n] = math.sqrt(_dot(miss, miss)) / noise[n]
        weight = 1 / (noise[n] ** 2 + _dot(miss, miss))
        for i in range(3):
            for j in range(3):
                correlation[i, j] += weight * match[n, i] * query[n, j]
    return correlation, errors


@kernel
def triangulate(pose: np.ndarray, query: np.ndarray, match: np.ndarray) -> np.ndarray:
    """(4, M): range from the match and from the query, parallax, and the angle they miss by."""
    found = np.empty((4, len(query)))
    base = _turn_back(pose, pose[0, 3], pose[1, 3], pose[2, 3])
    for n in range(len(query)):
        ray = _turn_back(pose, match[n, 0], match[n, 1], match[n, 2])
        seen = (query[n, 0], query[n, 1], query[n, 2])
        cos, a, b = _dot(ray, seen), _dot(ray, base), _dot(seen, base)
        sin_squared = max(1 - cos * cos, 1e-12)
        from_match, from_query = (a - cos * b) / sin_squared, (cos * a - b) / sin_squared
        gap = 0.0
        for axis in range(3):
            gap += (ray[axis] * from_match - seen[axis] * from_query - base[axis]) ** 2
        found[0, n], found[1, n], found[2, n] = from_match, from_query, math.sqrt(sin_squared)
        found[3, n] = math.sqrt(gap) / max(abs(from_query), 1e-9)
    return found
