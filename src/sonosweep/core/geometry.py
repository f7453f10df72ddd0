"""Rigid motions as 4 x 4 matrices. Every function takes one or a stack of them.

A twist is six numbers: a rotation vector in radians, then a translation in millimetres.
"""

import numpy as np
from numpy.typing import ArrayLike

from sonosweep.core.arrays import Floats

RAS_FROM_LPS = LPS_FROM_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

# What a reflection in the plane z = 0 does to each part of a twist.
MIRROR_SIGNS = np.array([-1.0, -1.0, 1.0, 1.0, 1.0, -1.0])
ALONG_Z = np.eye(6)[5]
_CROSS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)


def pose_from_rotvec_translation(twists: ArrayLike) -> Floats:
    """Rotate by the first three numbers, then shift by the last three: (..., 6) -> (..., 4, 4).

    >>> pose = pose_from_rotvec_translation([0, 0, np.pi / 2, 0, 0, 5])
    >>> transform_points(pose, [[1, 0, 0]]).round(9)
    array([[0., 1., 5.]])
    """
    from scipy.spatial.transform import Rotation  # SciPy would double the start of `info`

    values = np.array(twists, dtype=float)
    flat = values.reshape(-1, 6)
    poses = np.tile(np.eye(4), (len(flat), 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(flat[:, :3]).as_matrix()
    poses[:, :3, 3] = flat[:, 3:]
    return poses.reshape(*values.shape[:-1], 4, 4)


def rotvec_translation_from_pose(poses: Floats) -> Floats:
    """The inverse of `pose_from_rotvec_translation`: (..., 4, 4) -> (..., 6)."""
    from scipy.spatial.transform import Rotation

    flat = poses.reshape(-1, 4, 4)
    turns = Rotation.from_matrix(flat[:, :3, :3].copy()).as_rotvec()
    return np.concatenate([turns, flat[:, :3, 3]], axis=1).reshape(*poses.shape[:-2], 6)


def invert(poses: Floats) -> Floats:
    """The opposite motions."""
    inverse = np.array(poses, dtype=float)
    inverse[..., :3, :3] = np.swapaxes(poses[..., :3, :3], -1, -2)
    inverse[..., :3, 3:] = -inverse[..., :3, :3] @ poses[..., :3, 3:]
    return inverse


def transform_points(poses: Floats, points: ArrayLike) -> Floats:
    """Every point under every pose: (..., 4, 4) and (points, 3) -> (..., points, 3)."""
    turned = np.asarray(points, dtype=float) @ np.swapaxes(poses[..., :3, :3], -1, -2)
    return np.asarray(turned + poses[..., None, :3, 3])


def poses_at(poses: Floats, places: Floats) -> Floats:
    """Turn and move evenly between poses, at fractional indices; hold still beyond the ends."""
    places = np.clip(places, 0, len(poses) - 1)
    before, after = poses[places.astype(int)], poses[np.ceil(places).astype(int)]
    share = (places % 1)[:, None]
    return np.asarray(
        before
        @ pose_from_rotvec_translation(rotvec_translation_from_pose(invert(before) @ after) * share)
    )


def steps_between(poses: Floats) -> Floats:
    """Each pose but the first, in the space of the one before: (n - 1, 4, 4)."""
    return np.asarray(invert(poses[:-1]) @ poses[1:])


def compose_steps(steps: Floats) -> Floats:
    """The running product of motions, each in the space of the one before: (n, 4, 4).

    >>> compose_steps(pose_from_rotvec_translation([[0, 0, 0, 0, 0, 2]] * 3))[:, 2, 3]
    array([2., 4., 6.])
    """
    chain, span = np.array(steps, dtype=float), 1
    while span < len(chain):  # by doubling, which takes log2(n) array products
        chain[span:] = chain[:-span] @ chain[span:]
        span *= 2
    return chain


def mirror(poses: Floats) -> Floats:
    """The same motions in a world reflected in z = 0, which speckle cannot tell apart."""
    flip = np.array([1.0, 1.0, -1.0, 1.0])
    return np.asarray(poses * np.outer(flip, flip))


def cross_matrix(vectors: Floats) -> Floats:
    """Matrices with `cross_matrix(a) @ b == cross(a, b)`: (..., 3) -> (..., 3, 3)."""
    return np.asarray(np.reshape(vectors @ _CROSS, (*vectors.shape, 3)))


def point_jacobian(points: Floats) -> Floats:
    """How a small twist moves each point: (..., 3) -> (..., 3, 6)."""
    turn = -cross_matrix(points)
    return np.concatenate([turn, np.broadcast_to(np.eye(3), turn.shape)], axis=-1)


def adjoint(a_from_b: Floats) -> Floats:
    """Matrices that restate a small twist of space b in space a: (..., 4, 4) -> (..., 6, 6)."""
    turn = a_from_b[..., :3, :3]
    matrices = np.zeros((*a_from_b.shape[:-2], 6, 6))
    matrices[..., :3, :3] = matrices[..., 3:, 3:] = turn
    matrices[..., 3:, :3] = cross_matrix(a_from_b[..., :3, 3]) @ turn
    return matrices
