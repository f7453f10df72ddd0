"""Parts with known places, and parts with none, cut from drawn heads or from the user's images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from sonosweep import Image
from sonosweep.core.arrays import Floats

Subject = Sequence[Image]  # co-registered images on one grid

# Air, scalp, bone, fluid, grey matter and white matter in T1, T2 and CT.
CONTRASTS = np.array(
    [
        [0, 150, 20, 30, 100, 160],
        [0, 90, 10, 220, 120, 70],
        [-1000, 20, 900, 5, 42, 28],
    ]
)
PRESENT = ("plain", "other contrast", "sticking out", "noisy", "ultrasound")
REPEATED = ("twice", "repeating")
ABSENT = ("other subject", "cut out", "mirrored", "texture")


@dataclass(frozen=True)
class Case:
    """`truth` maps the part to the full image; it is None where there is no single right place."""

    part: Image
    full: Image
    truth: Floats | None


def draw_head(dimensions: int, rng: np.random.Generator) -> Subject:
    """A skull round folded tissue in three contrasts, with 1 mm pixels or 1.5 mm voxels."""
    size, spacing = (256, 1.0) if dimensions == 2 else (128, 1.5)
    shape = (size,) * dimensions
    axes = np.array([80, 68, 72][:dimensions]) * rng.uniform(0.95, 1.1, dimensions)
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - size / 2) * spacing
    depth = (1 - np.linalg.norm(offsets / axes, axis=-1)) * 75 + _noise(shape, 20 / spacing, rng)
    folds = np.abs(_noise(shape, 4.5 / spacing, rng)) + np.clip(depth - 35, 0, None) / 60
    labels = 3 + np.digitize(folds, (0.12, 0.55))
    labels[(depth > 40) & (_noise(shape, 7 / spacing, rng) > 0.7)] = 3
    labels = np.where(depth < 12, np.digitize(depth, (0, 5, 10)), labels)
    shading = 1 + 0.08 * _noise(shape, 40 / spacing, rng)
    arrays = [ndimage.gaussian_filter(row[labels] * 1.0, 0.7) for row in CONTRASTS]
    arrays = [arrays[0] * shading, arrays[1] * shading, arrays[2]]
    matrix = np.diag([spacing] * dimensions + [1])
    return [Image((a + rng.normal(0, 2, shape)).astype(np.float32), matrix) for a in arrays]


def make_case(
    kind: str, part_dimensions: int, subject: Subject, other: Subject, rng: np.random.Generator
) -> Case:
    """One case of a kind in PRESENT, REPEATED or ABSENT; `other` is someone else."""
    full, source = (subject[n] for n in np.resize(rng.permutation(len(subject)), 2))
    source = {"other contrast": source, "other subject": other[0]}.get(kind, full)
    side_mm = rng.uniform(*{(2, 2): (55, 110), (3, 3): (40, 60), (2, 3): (80, 120)}[
        part_dimensions, full.array.ndim
    ])  # fmt: skip
    if kind == "repeating":
        full = source = _tiled(full, side_mm * rng.uniform(0.3, 0.7))
    values, truth, centre = cut(source, side_mm, part_dimensions, rng)
    spacing = _voxel_mm(source)
    if kind == "sticking out":  # a third of the part lies beyond the image's new edge
        axis = rng.integers(full.array.ndim)
        edge = np.quantile(_indices(full, truth, values.shape, spacing)[axis], 2 / 3)
        full = Image(np.take(full.array, range(int(edge) + 1), axis), full.world_from_index)
    elif kind == "twice":
        turned = np.flip(full.array, (-1, -2))
        full = Image(np.concatenate([full.array, turned], axis=-1), full.world_from_index)
    elif kind == "cut out":
        full = _without(full, centre, 0.6 * side_mm)
    elif kind == "mirrored":
        full = Image(np.flip(full.array, -1), full.world_from_index)
    elif kind == "texture":
        values = _noise(values.shape, rng.uniform(1, 8), rng)
    noise = 1.0 if kind == "noisy" else rng.uniform(0.03, 0.2)
    if kind == "ultrasound":
        values = _insonified(values, rng)
    else:
        values = values + rng.normal(0, noise * values.std(), values.shape)
    part = Image(values.astype(np.float32), np.diag([spacing] * values.ndim + [1]))
    return Case(part, full, truth if kind in PRESENT else None)


def error_px(case: Case, matrix: Floats) -> float:
    """The mean distance of the part's corners from where they belong, in its pixels."""
    assert case.truth is not None
    spacing = case.part.spacing_mm[0]
    points = _lattice((2,) * case.part.array.ndim, len(matrix) - 1)
    points[: case.part.array.ndim] *= np.array(case.part.array.shape[::-1])[:, None] * spacing
    return float(np.linalg.norm((matrix - case.truth) @ points, axis=0).mean() / spacing)


def _noise(shape: tuple[int, ...], sigma: float, rng: np.random.Generator) -> Floats:
    spectrum = ndimage.fourier_gaussian(np.fft.rfftn(rng.normal(size=shape)), sigma, shape[-1])
    field = np.fft.irfftn(spectrum, shape, range(len(shape)))
    return (field - field.mean()) / field.std()


def _voxel_mm(image: Image) -> float:
    return float(image.spacing_mm.prod() ** (1 / image.array.ndim))


def _lattice(shape: tuple[int, ...], dimensions: int) -> Floats:
    """Homogeneous columns (x, y[, z], 1) of an array's indices."""
    points = np.zeros((dimensions + 1, np.prod(shape)))
    points[: len(shape)], points[-1] = np.indices(shape).reshape(len(shape), -1)[::-1], 1
    return points


def _indices(image: Image, pose: Floats, shape: tuple[int, ...], spacing: float) -> Floats:
    points = _lattice(shape, image.array.ndim)
    points[:-1] *= spacing
    return (np.linalg.inv(image.world_from_index) @ pose @ points)[-2::-1]


def cut(
    image: Image, side_mm: float, dimensions: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Values at a random pose that is mostly on tissue, that pose, and the centre."""
    size, spacing = image.array.ndim, _voxel_mm(image)
    low, high = np.percentile(image.array, (1, 99))
    while True:
        shape = tuple(np.rint(side_mm * rng.uniform(0.85, 1.15, dimensions) / spacing).astype(int))
        centre = image.world_from_index[:-1] @ [*rng.uniform(0, image.array.shape[::-1]), 1]
        turn = (
            Rotation.random(rng=rng)
            if size == 3
            else Rotation.from_rotvec([0, 0, rng.uniform(0, 2 * np.pi)])
        )
        pose = np.eye(size + 1)
        pose[:-1, :-1] = turn.as_matrix()[:size, :size]
        pose[:-1, -1] = centre - pose[:-1, :dimensions] @ shape[::-1] * spacing / 2
        coarse = _indices(image, pose, tuple(n // 4 + 1 for n in shape), 4 * spacing)
        seen = ndimage.map_coordinates(image.array, coarse, float, order=0, cval=np.nan)
        if np.isfinite(seen).all() and np.mean(seen > low + 0.08 * (high - low)) > 0.7:
            index = _indices(image, pose, shape, spacing)
            values = ndimage.map_coordinates(image.array, index, float, order=1)
            return values.reshape(shape), pose, centre
        side_mm *= 0.9995  # so that a small image still yields a part


def _tiled(image: Image, period_mm: float) -> Image:
    periods = np.rint(period_mm / image.spacing_mm[::-1]).astype(int)
    picks = [
        (n - p) // 2 + np.arange(n) % p for n, p in zip(image.array.shape, periods, strict=True)
    ]
    return Image(image.array[np.ix_(*picks)], image.world_from_index)


def _without(image: Image, centre: Floats, radius_mm: float) -> Image:
    """The image with a ball of it made unknown."""
    points = image.world_from_index[:-1] @ _lattice(image.array.shape, image.array.ndim)
    inside = np.linalg.norm(points.T - centre, axis=1).reshape(image.array.shape) < radius_mm
    return Image(np.where(inside, np.float32(np.nan), image.array), image.world_from_index)


def _insonified(values: Floats, rng: np.random.Generator) -> Floats:
    """Echoes from interfaces and tissue, with speckle and attenuation, inside a sector."""
    ranks = ndimage.gaussian_filter(
        values.ravel().argsort().argsort().reshape(values.shape) / values.size, 0.8
    )
    edges = ndimage.gaussian_gradient_magnitude(values, 1)
    echo = 0.3 + ranks + np.minimum(edges / edges.mean(), 3)
    speckle = np.hypot(*(_noise(values.shape, 0.5, rng) for _ in range(2)))
    y, x = np.indices(values.shape)[-2:] / np.reshape(values.shape[-2:], (2,) + (1,) * values.ndim)
    return np.log1p(10 * echo * speckle * np.exp(-y)) * (np.abs(x - 0.5) < 0.3 + 0.4 * y)
