"""Anatomy given by a formula, so that any picture of it at any pose is exact."""

import numpy as np
from scipy.spatial.transform import Rotation

from sonosweep import Image


def tissue(points_mm, seed=0):
    """A texture that never repeats, with waves of 5 to 25 mm: (..., 3) -> (...), about -2 to 2."""
    rng = np.random.default_rng(seed)
    waves = rng.normal(size=(40, 3))
    waves *= 2 * np.pi / rng.uniform(5, 25, (40, 1)) / np.linalg.norm(waves, axis=1, keepdims=True)
    angles = (points_mm @ waves.T + rng.uniform(0, 2 * np.pi, 40)).astype(np.float32)
    return np.cos(angles).sum(axis=-1) / 20**0.5


def rigid(turn_deg=(0, 0, 0), shift_mm=(0, 0, 0)):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(np.array(turn_deg, float), degrees=True).as_matrix()
    pose[:3, 3] = shift_mm
    return pose


def centred(size, spacing_mm=1.0):
    """The header of a grid of size (x, y[, z]) round the origin."""
    size = np.append(size, [1] * (3 - len(size)))
    header = np.diag([*np.broadcast_to(spacing_mm, 3), 1.0])
    header[:3, 3] = -header[:3, :3] @ (size - 1) / 2
    return header


def picture(size, pose=None, header=None, field=tissue):
    """An image of size (x, y[, z]) whose point p shows the field at `pose @ p`."""
    header = centred(size) if header is None else header
    matrix = header if pose is None else pose @ header
    index = np.moveaxis(np.indices(size[::-1])[::-1], 0, -1)
    values = field(index @ matrix[:3, : len(size)].T + matrix[:3, 3])
    return Image(values, header if len(size) == 3 else header[np.ix_((0, 1, 3), (0, 1, 3))])


def error_mm(matrix, pose, part):
    """The largest distance between the part's corners under a found matrix and the true pose."""
    rank = part.array.ndim
    corners = np.indices((2,) * rank).reshape(rank, -1).T * (np.array(part.array.shape[::-1]) - 1)
    points = corners @ part.world_from_index[:-1, :-1].T + part.world_from_index[:-1, -1]
    found = points @ matrix[:-1, :rank].T + matrix[:-1, -1]
    true = points @ pose[:3, :rank].T + pose[:3, 3]
    return np.linalg.norm(found - true[:, : found.shape[1]], axis=1).max()
