"""Where the user says that the part roughly lies: a matrix, or pairs of landmarks."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.geometry import LPS_FROM_RAS, transform_points
from sonosweep.core.image import Image
from sonosweep.registration.inputs import as_volume, in_space
from sonosweep.registration.motion import Motion, nearest

_OUTSIDE = 0.1  # of an image's longest side: how far beyond it a landmark may lie
_SPREAD = 0.05  # points that spread less than this share of their length do not span a direction


def start_pose(start: ArrayLike, part: Image, full: Image, motion: Motion) -> Floats:
    """The 4 x 4 motion of that kind which is nearest to a matrix, about the part's centre."""
    matrix, pictures = _numbers(start, "The start"), part.ndim == full.ndim == 2
    sizes = (3, 4) if pictures else (4,)
    if matrix.shape not in [(size, size) for size in sizes] or not np.allclose(
        matrix[-1], np.eye(len(matrix))[-1]
    ):
        raise InputError(
            f"The start must be a {sizes[0]} x {sizes[0]} matrix whose last row is 0, ..., 1; "
            f"got one of shape {matrix.shape}.",
            hint="It maps the part's points, as columns, to the full image's.",
        )
    if pictures and len(matrix) == 4:
        if np.abs(matrix[2, :2]).max() > 1e-3:
            raise InputError("The start tilts the part out of the plane of the two pictures.")
        matrix = matrix[np.ix_((0, 1, 3), (0, 1, 3))]
    rank = len(matrix) - 1
    if not np.linalg.det(matrix) > 0:
        raise InputError(
            "The start mirrors or flattens the part.",
            hint="Flip the image itself if it is mirrored, and give a start that does not.",
        )
    centre = _corners_mm(part).mean(axis=0)[:rank]
    return _through(nearest(motion, matrix[None])[0, :-1, :-1], centre, matrix[:-1] @ [*centre, 1])


def landmark_pose(landmarks: ArrayLike, part: Image, full: Image, motion: Motion) -> Floats:
    """The 4 x 4 motion that best lays points of the part on their partners (Umeyama, 1991).

    Each row is a point of the part and then of the full image. A picture's points may lack z.
    """
    rows = _numbers(landmarks, "The landmarks")
    columns = {part.ndim + full.ndim: part.ndim, 6: 3}
    if rows.ndim != 2 or rows.shape[1] not in columns:
        raise InputError(
            f"Each landmark needs {part.ndim} coordinates in the part and {full.ndim} in the full "
            f"image; got a table of shape {rows.shape}."
        )
    own, other = (
        np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
        for points in np.split(rows, [columns[rows.shape[1]]], axis=1)
    )
    rank = 2 if part.ndim == full.ndim == 2 else 3
    if (spanned := min(_directions(own), _directions(other))) < rank - 1:
        raise InputError(
            f"The {len(rows)} landmarks do not fix the part's angle.",
            hint=f"Give at least {'2 that lie apart' if rank == 2 else '3 that are not in line'}.",
        )
    _require_inside(own, other, part, full)
    source, target = (points[:, :rank] - points[:, :rank].mean(axis=0) for points in (own, other))
    left, _, right = np.linalg.svd(target.T @ source)
    left[:, -1] *= np.linalg.det(left @ right)
    linear = left @ right
    if motion != "rigid":
        linear = linear * np.sqrt(np.square(target).sum() / np.square(source).sum())
    if motion == "affine" and spanned == rank and len(rows) > rank + 1:
        free = np.linalg.lstsq(source, target)[0].T
        linear = free if np.linalg.det(free) > 0 else linear
    return _through(linear, own.mean(axis=0)[:rank], other.mean(axis=0)[:rank])


def _numbers(values: ArrayLike, name: str) -> Floats:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a file or a table of numbers.") from error
    if not np.isfinite(array).all():
        raise InputError(f"{name} must hold only finite numbers.")
    return array


def _through(linear: Floats, source: Floats, target: Floats) -> Floats:
    """The 4 x 4 matrix with this linear part that takes one point to another."""
    matrix = np.eye(len(linear) + 1)
    matrix[:-1, :-1], matrix[:-1, -1] = linear, target - linear @ source
    return in_space(matrix)


def _directions(points: Floats) -> int:
    """0 for one point, 1 for a line, 2 for a plane and 3 for a solid."""
    if len(points) < 2:
        return 0
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return int(np.count_nonzero(spreads > _SPREAD * spreads[0] + 1e-9))


def _corners_mm(image: Image) -> Floats:
    volume = as_volume(image)
    ends = np.array(list(product((0, 1), repeat=3))) * (np.array(volume.shape[::-1]) - 1)
    return transform_points(volume.world_from_index, ends)


def _inside(points_mm: Floats, image: Image) -> bool:
    volume = as_volume(image)
    index = transform_points(np.asarray(np.linalg.inv(volume.world_from_index), float), points_mm)
    size = np.array(volume.shape[::-1])
    beyond_mm = np.maximum(-index, index - (size - 1)) * volume.spacing_mm
    return bool(beyond_mm.max() < _OUTSIDE * (size * volume.spacing_mm).max())


def _require_inside(own: Floats, other: Floats, part: Image, full: Image) -> None:
    if _inside(own, part) and _inside(other, full):
        return
    flip = LPS_FROM_RAS[:3, :3]
    hint = "Give them in the images' millimetres (LPS), not as indices."
    if _inside(other, part) and _inside(own, full):
        hint = "They fit with the two images exchanged: swap their columns."
    elif _inside(own @ flip, part) and _inside(other @ flip, full):
        hint = "They fit with RAS and LPS exchanged: negate x and y."
    name = "full image" if _inside(own, part) else "part"
    raise InputError(f"Some landmarks lie outside the {name}.", hint)
