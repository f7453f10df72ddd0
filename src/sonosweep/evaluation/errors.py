"""Distances between found and true poses, (frames, 4, 4), at points of a frame, (points, 3)."""

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.geometry import invert, mirror, transform_points


def from_first(poses: Floats) -> Floats:
    """The poses in the first frame's space."""
    return np.asarray(invert(poses[0]) @ poses)


def forwards_from_first(poses: Floats, points_mm: Floats) -> Floats:
    """The poses in the first frame's space, mirrored if need be so that net travel is to +z."""
    relative = from_first(poses)
    return (
        relative
        if transform_points(relative[-1], points_mm)[:, 2].mean() >= 0
        else mirror(relative)
    )


def net_fan_deg(poses: Floats) -> float:
    """The tilt of the last frame about the first one's x axis."""
    last = invert(poses[0]) @ poses[-1]
    return float(np.degrees(np.arctan2(last[2, 1], last[1, 1])))


def point_errors_mm(found_poses: Floats, true_poses: Floats, points_mm: Floats) -> Floats:
    """The distance between the found and true place of each point: (frames, points)."""
    squared = _squared_errors(found_poses, true_poses) @ _products(points_mm).T
    return np.asarray(np.sqrt(squared.clip(0)))


def frame_errors_mm(found_poses: Floats, true_poses: Floats, points_mm: Floats) -> Floats:
    """For each frame, the RMS distance between the found and true places of the points.

    >>> shifted = np.eye(4)[None] + 3 * np.eye(4, k=3)
    >>> frame_errors_mm(shifted, np.eye(4)[None], np.zeros((1, 3)))
    array([3.])
    """
    squared = _squared_errors(found_poses, true_poses) @ _products(points_mm).mean(axis=0)
    return np.asarray(np.sqrt(squared.clip(0)))


def path_length_mm(poses: Floats, points_mm: Floats) -> float:
    """How far the centre of the points travels, along its path."""
    centres = transform_points(poses, points_mm.mean(axis=0, keepdims=True))[:, 0]
    return float(np.linalg.norm(np.diff(centres, axis=0), axis=1).sum())


def _squared_errors(found_poses: Floats, true_poses: Floats) -> Floats:
    """|D p|² is linear in the `_products` of p = (x, y, z, 1), with the entries of DᵀD."""
    difference = (found_poses - true_poses)[..., :3, :]
    return np.asarray((difference.mT @ difference).reshape(*difference.shape[:-2], 16))


def _products(points_mm: Floats) -> Floats:
    points = np.column_stack([points_mm, np.ones(len(points_mm))])
    return np.asarray((points[:, :, None] * points[:, None]).reshape(-1, 16))
