"""Which of a scanned region shows anatomy, and which moves with the probe.

Gel, shadows, skin and the edge of the fan lie at the same place in every scan, with the strongest
contrast. A volume does not say where the probe was, so they are known by touching the outside.
"""

import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools, Floats
from sonosweep.registration.images.resampling import SampledImage

_CELLS = 50  # across the region; a cell averages out speckle
_SHADOW, _PENUMBRA = 0.3, 0.6  # of the median echo
_SKIN_PERCENTILE = 97  # of the echoes further in
_REACH_CELLS = 5  # the depth of skin, and the width of a penumbra
_LEAST_KEPT = 0.4  # a region that would lose more is mostly dark, and shadow cannot be told in it


def anatomy(grid: SampledImage) -> SampledImage:
    """The region without its rim, its skin, and the dark that reaches it from outside.

    Dark that is enclosed, such as a cyst, is anatomy.
    """
    rank = 2 if grid.is_flat else 3
    cell_mm = grid.voxel_mm * grid.known_count ** (1 / rank) / _CELLS
    cells = grid.resampled(np.maximum(cell_mm, grid.spacing_mm), max(cell_mm, grid.voxel_mm) * 0.7)
    echoes = np.pad(cells.values.reshape(cells.values.shape[-rank:]), 1, constant_values=np.nan)
    blank = np.isnan(echoes)
    if blank.all():
        return grid
    typical, reach = (
        np.median(echoes[~blank]),
        max(round(_REACH_CELLS * cell_mm / cells.voxel_mm), 1),
    )
    outside = ndimage.label(blank | (echoes < _SHADOW * typical))[0] == 1
    dim = echoes < _PENUMBRA * typical
    outside |= ndimage.binary_dilation(outside & ~blank, iterations=reach, mask=dim)
    near = ndimage.binary_dilation(outside, iterations=reach)
    if (inner := echoes[~near & ~blank]).size:
        outside |= _layer(near & (echoes > np.percentile(inner, _SKIN_PERCENTILE)), reach)
    kept = ~ndimage.binary_dilation(outside)[(slice(1, -1),) * rank]
    if np.count_nonzero(kept) < _LEAST_KEPT * cells.known_count:
        return grid
    return grid.keeping(
        _spread(
            kept.reshape(cells.values.shape),
            cells.index_from_world @ grid.world_from_index,
            grid.size,
        )
    )


def _layer(bright: Bools, reach: int) -> Bools:
    """The connected pieces that are too large to be single echoes."""
    pieces = ndimage.label(bright)[0]
    large = np.bincount(pieces.ravel()) > (3 * reach) ** (bright.ndim - 1)
    return np.asarray(large[pieces] & bright)


def _spread(cells: Bools, cell_from_index: Floats, size: Floats) -> Bools:
    """For each node of a finer grid with the same axes, the value of its cell."""
    picks = [
        np.rint(cell_from_index[axis, axis] * np.arange(size[axis]) + cell_from_index[axis, 3])
        .clip(0, cells.shape[2 - axis] - 1)
        .astype(int)
        for axis in (2, 1, 0)
    ]
    return np.asarray(cells[picks[0]][:, picks[1]][:, :, picks[2]])
