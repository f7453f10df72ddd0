"""What the scan compares: a coarse pattern of the full image, and a sparse template from the part.

There are two cues. Brightness serves within one modality. The direction of edges, without their
sign, is what different modalities share: a sulcus is bright in ultrasound and dark in MRI, but it
runs the same way in both.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sonosweep.core.arrays import Floats, Singles
from sonosweep.core.geometry import transform_points
from sonosweep.registration.images.gradients import ENTRIES, structure_tensor
from sonosweep.registration.images.resampling import SampledImage
from sonosweep.registration.images.samples import Samples

Levels = NDArray[np.int8]

LEVELS = 7  # on either side of 0, so that a value takes half a byte
_SURROUND = 1.8  # steps: the reach of the background, and of the contrast that is evened out
_PLANE_AXES = np.array([[np.cos(a), np.sin(a), 0] for a in np.arange(6) * np.pi / 6])
_SPACE_AXES = np.array(
    [np.divide(a, np.linalg.norm(a)) for a in product((-1, 0, 1), repeat=3) if a > (0, 0, 0)]
)


class Pattern(NamedTuple):
    """`levels` is (channels, z, y, x) on `grid`, 0 where unknown; each channel has a world axis."""

    levels: Levels
    axes: Floats
    grid: SampledImage


class SparseTemplate(NamedTuple):
    """Points at which the pattern should be high and low, in turn; there is a multiple of eight.

    Each point reads the channel whose axis is nearest to its direction.
    """

    points_mm: Floats
    directions: Floats


def by_brightness(
    part: SampledImage, full: SampledImage, step_mm: float, size: int
) -> tuple[SparseTemplate, Pattern]:
    """The part's brightest and darkest spots, and the full image's band-passed values."""

    def spots(grid: SampledImage) -> SampledImage:
        surround_mm = _SURROUND * step_mm
        return grid.resampled(step_mm / 2, step_mm / 2).evened(surround_mm, surround_mm, 0.03)

    samples = Samples.of(spots(part), size * 7 // 2)
    order, half = np.argsort(samples.values), min(size, len(samples.values) // 2) // 8 * 4
    pairs = np.column_stack([np.sort(order[::-1][:half]), np.sort(order[:half])])
    points, grid = samples.points_mm[pairs.ravel()], spots(full)
    pattern = Pattern(_quantised(grid.values / 1.5)[None], np.eye(1, 3), grid)
    return SparseTemplate(points, np.zeros_like(points)), pattern


def by_direction(
    part: SampledImage, full: SampledImage, step_mm: float, size: int
) -> tuple[SparseTemplate, Pattern]:
    """Directions across and along the part's clearest edges; which way the full one's face."""
    grid, entries = _edge_tensors(part, step_mm)
    points = Samples.of(grid, size * 3 // 2).points_mm
    rank = 2 if grid.is_flat else 3
    tensors = np.empty((len(points), rank, rank))
    nodes = tuple(np.rint(transform_points(grid.index_from_world, points)).astype(int).T[::-1])
    for (row, col), entry in zip(ENTRIES, entries, strict=False):
        tensors[:, row, col] = tensors[:, col, row] = entry[nodes]
    strengths, vectors = np.linalg.eigh(tensors)
    clearest = np.argsort(strengths[:, 0] - strengths[:, -1])[
        : min(size // 2, len(points)) // 4 * 4
    ]
    clearest.sort()
    directions = vectors[clearest].mT[:, [-1, 0]].reshape(-1, rank) @ _cosines(grid)[:rank]
    template = SparseTemplate(np.repeat(points[clearest], 2, axis=0), directions)

    grid, entries = _edge_tensors(full, step_mm)
    axes = _PLANE_AXES if grid.is_flat else _SPACE_AXES
    weights = np.column_stack([axes[:, i] * axes[:, j] * (2 - (i == j)) for i, j in ENTRIES])
    weights = weights[:, : len(entries)].astype(np.float32) * (1.0 if grid.is_flat else 1.2)
    levels = np.array([_quantised(np.einsum("e,e...->...", row, entries)) for row in weights])
    return template, Pattern(levels, axes @ _cosines(grid), grid)


def _edge_tensors(image: SampledImage, step_mm: float) -> tuple[SampledImage, Singles]:
    """Structure tensors with no trace, half their background removed, at even contrast."""
    grids = [
        entry.resampled(step_mm / 2, 0.42 * step_mm)
        for entry in structure_tensor(image, step_mm / 2)
    ]
    entries = np.array([grid.values - 0.5 * grid.local_mean(_SURROUND * step_mm) for grid in grids])
    diagonal = [n for n, (row, col) in enumerate(ENTRIES[: len(grids)]) if row == col]
    entries[diagonal] -= entries[diagonal].mean(axis=0)
    power = sum(entry**2 * (1 if n in diagonal else 2) for n, entry in enumerate(entries))
    entries /= grids[0].holding(np.asarray(power)).local_rms(_SURROUND * step_mm, 0.3)
    return grids[0], entries


def _quantised(values: Singles) -> Levels:
    levels = np.rint(values.clip(-1, 1) * LEVELS)
    levels[np.isnan(levels)] = 0
    return np.asarray(levels, np.int8)


def _cosines(grid: SampledImage) -> Floats:
    """The world directions of the grid's axes, as rows."""
    return np.asarray((grid.world_from_index[:3, :3] / grid.spacing_mm).T)
