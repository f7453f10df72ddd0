"""From the user's images and masks to grids, with the checks on them."""

import numpy as np
from scipy.spatial.transform import Rotation

from sonosweep.core.arrays import Bools, Floats
from sonosweep.core.errors import InputError
from sonosweep.core.image import Image
from sonosweep.registration.images.resampling import SampledImage

MIN_SIDE = 8  # pixels, along two axes at least
_MIN_UNSCANNED = 0.02  # fewer zeros than this share are just dark pixels


def as_volume(image: Image, thickness_mm: float | None = None) -> Image:
    """A picture becomes a volume of one slice, in z = 0. A volume stays as it is."""
    if image.array.ndim == 3:
        return image
    matrix = np.diag([1.0, 1.0, thickness_mm or float(image.spacing_mm.min()), 1.0])
    matrix[:2, [0, 1, 3]] = image.world_from_index[:2]
    return Image(image.array[None], matrix)


def in_space(matrix: Floats) -> Floats:
    """A 3 x 3 matrix between pictures becomes 4 x 4. One of that size stays as it is."""
    if len(matrix) == 4:
        return matrix
    pose = np.eye(4)
    pose[:2, [0, 1, 3]] = matrix[:2]
    return pose


def as_grid(image: Image, mask: Image | None, name: str, *, zero_is_unknown: bool) -> SampledImage:
    """The image cut to what is known of it. `name` says which one it is to the user."""
    matrix = np.array(as_volume(image).world_from_index, float)
    sides = np.sqrt(np.square(matrix[:3, :3]).sum(axis=0))
    if (
        not np.isfinite(matrix).all()
        or not abs(np.linalg.det(matrix[:3, :3])) > 0.01 * sides.prod()
    ):
        raise InputError(
            f"The header of {name} gives it no valid size or orientation.",
            hint="Correct its spacing and direction.",
        )
    if image.array.dtype.kind not in "buif" or not image.array.size:
        raise InputError(
            f"Expected numbers in {name}; got {image.array.dtype} {image.array.shape}."
        )
    values = np.array(image.array, np.float32, order="C", ndmin=3, copy=None)
    known = None if mask is None else _mask_values(mask, image, name).reshape(values.shape)
    if zero_is_unknown:
        known = _both(known, _eroded(values != 0))
    grid = SampledImage(values, matrix)
    empty = known is not None and not known.any()
    if known is not None and not empty:
        grid = grid.keeping(known)
    low, high = np.fmin.reduce(grid.values, None), np.fmax.reduce(grid.values, None)
    if np.isinf(low) or np.isinf(high):
        raise InputError(
            f"{name.capitalize()} holds infinite values.", hint="Replace them with NaN or a number."
        )
    if not low < high or empty:
        raise InputError(
            f"{name.capitalize()} is blank{' inside its mask' if mask is not None else ''}.",
            hint="Check that it is the file you meant, and that it was exported with contrast.",
        )
    grid = _flat_axis_last(grid)
    if np.sort(grid.size)[1] < MIN_SIDE:
        raise InputError(
            f"{name.capitalize()} is only {' x '.join(f'{n:.0f}' for n in grid.size)} pixels.",
            hint=f"It needs at least {MIN_SIDE} along two axes.",
        )
    return grid


def looks_unscanned(image: Image) -> bool:
    """Whether the image is a solid, textured region on a ground of exact zeros."""
    lines = image.array.reshape(-1, image.array.shape[-1])
    lines = lines[:: len(lines) // (40 if image.array.ndim == 2 else 500) | 1]
    filled, least = lines != 0, _MIN_UNSCANNED * lines.size
    count = np.count_nonzero(filled)
    if lines.size - count < least or np.count_nonzero(lines < 0) > least:
        return False
    solid = filled[:, 1:] & filled[:, :-1]
    textured = (lines[:, 1:] != lines[:, :-1]) & solid
    pairs = np.count_nonzero(solid)
    return bool(pairs > 0.85 * count and np.count_nonzero(textured) > 0.2 * pairs)


def common_plane(part: SampledImage, full: SampledImage) -> tuple[Floats, Floats]:
    """Rigid motions that lay a flat part and a flat full image in z = 0, turning the part least."""
    x, y = full.world_from_index[:3, :2].T
    normal = _unit(np.cross(x, y))
    plane_from_full = np.eye(4)
    plane_from_full[:3, :3] = _unit(x), np.cross(normal, _unit(x)), normal
    plane_from_full[2, 3] = -normal @ full.centre_mm
    laid = part.moved(plane_from_full)
    own = np.cross(*laid.world_from_index[:3, :2].T)
    tilt = np.eye(4)
    tilt[:3, :3] = Rotation.align_vectors([0, 0, np.copysign(1, own[2])], own)[0].as_matrix()
    tilt[:3, 3] = laid.centre_mm * [1, 1, 0] - tilt[:3, :3] @ laid.centre_mm
    return tilt @ plane_from_full, plane_from_full


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / np.linalg.norm(vector))


def _flat_axis_last(grid: SampledImage) -> SampledImage:
    """A single sagittal or coronal slice of a volume becomes a grid of one plane."""
    if grid.is_flat or grid.size.min() > 1:
        return grid
    order = np.argsort(grid.size == 1, kind="stable")
    values = grid.values.reshape(grid.size[order[::-1]].astype(int))
    return SampledImage(values, grid.world_from_index[:, [*order, 3]])


def _both(known: Bools | None, other: Bools) -> Bools:
    return other if known is None else known & other


def _eroded(known: Bools) -> Bools:
    """Without the outermost layer, which resampling has mixed with the zeros beside it."""
    inner = known.copy()
    for axis in range(3):
        source, target = np.moveaxis(known, axis, 0), np.moveaxis(inner, axis, 0)
        target[1:] &= source[:-1]
        target[:-1] &= source[1:]
    return inner


def _mask_values(mask: Image, image: Image, name: str) -> Bools:
    if np.squeeze(mask.array).shape != np.squeeze(image.array).shape:
        raise InputError(
            f"The mask has size {mask.array.shape[::-1]} and {name} {image.array.shape[::-1]}.",
            hint="Draw the mask on that image, so that they have the same pixels.",
        )
    return np.asarray(mask.array > 0)
