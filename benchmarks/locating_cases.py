"""Parts with known places, and parts with none, cut from drawn heads or from the user's images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from sonosweep import Image
from sonosweep.core.arrays import Bools, Floats

Subject = Sequence[Image]  # co-registered images on one grid

# Air, scalp, bone, fluid, grey matter and white matter in T1, T2 and CT.
CONTRASTS = np.array(
    [
        [0, 150, 20, 30, 100, 160],
        [0, 90, 10, 220, 120, 70],
        [-1000, 20, 900, 5, 42, 28],
    ]
)
PRESENT = (
    "plain",
    "other contrast",
    "sticking out",
    "noisy",
    "ultrasound",
    "ultrasound in CT",
    "second pass",
    "stretched",
    "stretched, affine",
    "twice, with a start",
    "wrong start",
)
REPEATED = ("twice", "repeating")
ABSENT = (
    "other subject",
    "cut out",
    "mirrored",
    "texture",
    "same spectrum",
    "other ultrasound",
    "other subject, affine",
    "other subject, with a start",
)
KINDS = PRESENT + REPEATED + ABSENT
_CT_NOISE_HU, _BONE_HU = 4, 300


@dataclass(frozen=True)
class Case:
    """`truth` maps the part to the full image; it is None where there is no single right place."""

    part: Image
    full: Image
    truth: Floats | None
    options: dict[str, Any] = field(default_factory=dict)  # of `locate`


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
    """One case of a kind in KINDS; `other` is someone else. CT needs a drawn head."""
    base, _, asked = kind.partition(", ")
    full, source = (subject[n] for n in np.resize(rng.permutation(len(subject)), 2))
    if base == "ultrasound in CT":
        source, noise_hu = subject[1], rng.normal(0, _CT_NOISE_HU, subject[2].shape)
        full = Image((subject[2].array + noise_hu).astype(np.float32), source.world_from_index)
    elif base != "other contrast":
        source = other[0] if base.startswith("other") else full
    side_mm = rng.uniform(*{(2, 2): (55, 110), (3, 3): (40, 60), (2, 3): (80, 120)}[
        part_dimensions, full.array.ndim
    ])  # fmt: skip
    if base == "repeating":
        full = source = _tiled(full, side_mm * rng.uniform(0.3, 0.7))
    values, truth, centre = cut(source, side_mm, part_dimensions, rng)
    spacing, shape = _voxel_mm(source), values.shape
    sizes = np.full(values.ndim, spacing)
    if base == "sticking out":  # a third of the part lies beyond the image's new edge
        axis = rng.integers(full.array.ndim)
        edge = np.quantile(_indices(full, truth, shape, spacing)[axis], 2 / 3)
        full = Image(np.take(full.array, range(int(edge) + 1), axis), full.world_from_index)
    elif base == "twice":
        turned = np.flip(full.array, (-1, -2))
        full = Image(np.concatenate([full.array, turned], axis=-1), full.world_from_index)
    elif base == "cut out":
        full = _without(full, centre, 0.6 * side_mm)
    elif base == "mirrored":
        full = Image(np.flip(full.array, -1), full.world_from_index)
    elif base == "texture":
        values = _noise(shape, rng.uniform(1, 8), rng)
    elif base == "same spectrum":
        phases = np.fft.rfftn(rng.normal(size=shape))
        values = np.fft.irfftn(
            abs(np.fft.rfftn(values)) * phases / abs(phases), shape, range(len(shape))
        )
    elif base == "stretched":  # the header's pixel size is 3% to 25% wrong, on all axes or on each
        count = rng.choice([1, values.ndim])
        sizes *= rng.uniform(1.03, 1.25, count) ** rng.choice([-1, 1], count)
        truth[:, : values.ndim] *= spacing / sizes
    elif (
        base == "second pass"
    ):  # the probe is turned by 15 to 40 degrees, and the screen is the same
        first = _nudged(truth, centre, rng.uniform(15, 40), 0.1 * side_mm, rng)
        seen = _values(source, first, shape)
        full = Image(_insonified(seen, rng), first @ np.diag([*sizes, 1]))
    if "ultrasound" in base or base == "second pass":
        bone = _values(full, truth, shape) > _BONE_HU if base.endswith("CT") else None
        values = _insonified(values, rng, bone)
    else:
        noise = 1.0 if base == "noisy" else rng.uniform(0.03, 0.2)
        values = values + rng.normal(0, noise * values.std(), shape)
    options: dict[str, Any] = {"motion": "affine"} if asked == "affine" else {}
    if base == "wrong start" or (base, asked) == ("other subject", "with a start"):
        options["start"] = cut(full, side_mm, part_dimensions, rng)[1]
    elif asked == "with a start":
        options["start"] = _nudged(truth, centre, rng.uniform(0, 20), 0.15 * side_mm, rng)
    part = Image(values.astype(np.float32), np.diag([*sizes, 1]))
    return Case(part, full, truth if kind in PRESENT else None, options)


def error_px(case: Case, matrix: Floats) -> float:
    """The mean distance of the part's corners from where they belong, in its pixels."""
    assert case.truth is not None
    part = case.part
    points = _lattice((2,) * part.ndim, len(matrix) - 1)
    points[: part.ndim] *= (part.shape[::-1] * part.spacing_mm)[:, None]
    return float(np.linalg.norm((matrix - case.truth) @ points, axis=0).mean() / _voxel_mm(part))


def _nudged(
    pose: Floats, centre: Floats, angle_deg: float, shift_mm: float, rng: np.random.Generator
) -> Floats:
    """The pose, turned about a centre and shifted, both in random directions."""
    size = len(centre)
    axis, way = rng.normal(size=3) * [size == 3, size == 3, 1], rng.normal(size=size)
    turn = Rotation.from_rotvec(axis / np.linalg.norm(axis) * angle_deg, degrees=True)
    nudge = np.eye(size + 1)
    nudge[:-1, :-1] = turn.as_matrix()[:size, :size]
    nudge[:-1, -1] = centre - nudge[:-1, :-1] @ centre + way / np.linalg.norm(way) * shift_mm
    return nudge @ pose


def _values(image: Image, pose: Floats, shape: tuple[int, ...]) -> Floats:
    index = _indices(image, pose, shape, _voxel_mm(image))
    return ndimage.map_coordinates(image.array, index, float, order=1).reshape(shape)


def _noise(shape: tuple[int, ...], sigma: float, rng: np.random.Generator) -> Floats:
    spectrum = ndimage.fourier_gaussian(np.fft.rfftn(rng.normal(size=shape)), sigma, shape[-1])
    values = np.fft.irfftn(spectrum, shape, range(len(shape)))
    return (values - values.mean()) / values.std()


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
        on_tissue = np.mean(seen > low + 0.08 * (high - low)) > 0.7
        if np.isfinite(seen).all() and (on_tissue or min(shape) <= 16):
            return _values(image, pose, shape), pose, centre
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


def _insonified(values: Floats, rng: np.random.Generator, bone: Bools | None = None) -> Floats:
    """Echoes from interfaces and tissue, with speckle and attenuation, inside a sector.

    Gel, skin and a shadow lie at the same place on every screen. `bone` casts shadows too.
    """
    ranks = ndimage.gaussian_filter(
        values.ravel().argsort().argsort().reshape(values.shape) / values.size, 0.8
    )
    edges = ndimage.gaussian_gradient_magnitude(values, 1)
    echo = 0.3 + ranks + np.minimum(edges / edges.mean(), 3)
    speckle = np.hypot(*(_noise(values.shape, 0.5, rng) for _ in range(2)))
    y, x = np.indices(values.shape)[-2:] / np.reshape(values.shape[-2:], (2,) + (1,) * values.ndim)
    below_skin = y - 0.03 - 0.15 * (x - 0.5) ** 2
    echo = echo * (below_skin > 0) + 20 * np.exp(-((below_skin / 0.015) ** 2))
    blocked = (y > 0.6) & (np.abs(x - 0.65) < 0.08)
    if bone is not None:
        blocked |= np.cumsum(bone, axis=-2) > 2
    echo *= ndimage.gaussian_filter(~blocked * 1.0, 1) ** 3
    return np.log1p(10 * (echo + 0.02) * speckle * np.exp(-y)) * (np.abs(x - 0.5) < 0.3 + 0.4 * y)
