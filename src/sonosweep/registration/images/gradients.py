"""The strength and the direction of an image's edges, along the axes of its grid."""

import numpy as np

from sonosweep.core.arrays import Floats, Ints, Singles
from sonosweep.core.kernels import kernel
from sonosweep.registration.images.resampling import SampledImage

# The entries of a symmetric matrix; a picture has only the first three.
ENTRIES = ((0, 0), (1, 1), (0, 1), (2, 2), (0, 2), (1, 2))


def gradient_magnitude(grid: SampledImage) -> Singles:
    """How fast the values change at each node, per millimetre."""
    return _magnitudes(grid.values, grid.spacing_mm)


def structure_tensor(grid: SampledImage, bin_mm: float) -> list[SampledImage]:
    """The mean outer product of the gradient with itself, in bins of at most `bin_mm`.

    There is one grid for each of `ENTRIES`. Strong gradients count as unit vectors, so the result
    says which way edges run, whatever their sign and nearly whatever their contrast.
    """
    bins = np.maximum(np.minimum(bin_mm / grid.spacing_mm + 0.1, grid.size / 2), 1).astype(np.int64)
    weak = 2 * (grid.contrast / grid.spacing_mm[0]) ** 2
    index_from_bin = np.diag([*bins, 1.0])
    index_from_bin[:3, 3] = (bins - 1) / 2
    matrix = grid.world_from_index @ index_from_bin
    entries = _tensors(grid.values, grid.spacing_mm, bins, weak)
    return [SampledImage(entry, matrix, bin_mm / 4) for entry in entries]


@kernel
def _plane_slopes(values: Singles, z: int, spacing: Floats, out: Singles) -> None:
    """Central differences, (3, nodes). An unknown or missing neighbour takes the node's value."""
    planes, rows, cols = values.shape
    here = values[z].ravel()
    _differences(here[:-2], here[1:], here[2:], spacing[0], out[0, 1:])
    for y in range(rows):
        above, below = values[z, max(y - 1, 0)], values[z, min(y + 1, rows - 1)]
        _differences(above, values[z, y], below, spacing[1], out[1, y * cols :])
        for x, beside in ((0, min(1, cols - 1)), (cols - 1, max(cols - 2, 0))):  # a row's ends
            own, other = values[z, y, x], values[z, y, beside]
            rise = (other if other == other else own) - own
            out[0, y * cols + x] = rise * (beside - x) / spacing[0]
    before, after = values[max(z - 1, 0)].ravel(), values[min(z + 1, planes - 1)].ravel()
    _differences(before, here, after, spacing[2], out[2])


@kernel
def _differences(
    before: Singles, here: Singles, after: Singles, spacing: float, out: Singles
) -> None:
    scale = np.float32(0.5 / spacing)
    for x in range(len(before)):
        low, middle, high = before[x], here[x], after[x]
        rise = (high if high == high else middle) - (low if low == low else middle)
        out[x] = rise * scale if middle == middle else middle


@kernel
def _magnitudes(values: Singles, spacing: Floats) -> Singles:
    planes, rows, cols = values.shape
    result, d = np.empty((planes, rows * cols), np.float32), np.empty((3, rows * cols), np.float32)
    for z in range(planes):
        _plane_slopes(values, z, spacing, d)
        for n in range(rows * cols):
            result[z, n] = np.sqrt(d[0, n] * d[0, n] + d[1, n] * d[1, n] + d[2, n] * d[2, n])
    return result.reshape(values.shape)


@kernel
def _tensors(values: Singles, spacing: Floats, bins: Ints, weak: float) -> Singles:
    planes, rows, cols = values.shape
    entries, floor = 6 if planes > 1 else 3, np.float32(weak)
    result = np.empty((entries, planes // bins[2], rows // bins[1], cols // bins[0]), np.float32)
    d, sums = np.empty((3, rows * cols), np.float32), np.empty((entries, rows * cols), np.float32)
    weights, line = np.empty(rows * cols, np.float32), np.empty(cols, np.float32)
    for k in range(result.shape[1]):
        sums[:] = 0
        for z in range(k * bins[2], (k + 1) * bins[2]):
            _plane_slopes(values, z, spacing, d)
            for n in range(len(weights)):
                weights[n] = np.float32(1) / (d[0, n] ** 2 + d[1, n] ** 2 + d[2, n] ** 2 + floor)
            for entry in range(entries):
                first, second = d[ENTRIES[entry][0]], d[ENTRIES[entry][1]]
                for n in range(len(weights)):
                    sums[entry, n] += first[n] * second[n] * weights[n]
        for entry in range(entries):
            for j in range(result.shape[2]):
                line[:] = 0
                for y in range(j * bins[1], (j + 1) * bins[1]):
                    for x in range(np.uint64(cols)):
                        line[x] += sums[entry, np.uint64(y * cols) + x]
                for i in range(result.shape[3]):
                    total = np.float32(0)
                    for x in range(np.uint64(i * bins[0]), np.uint64((i + 1) * bins[0])):
                        total += line[x]
                    result[entry, k, j, i] = total / (bins[0] * bins[1] * bins[2])
    return result
