"""Gaussian means of a volume, [z, y, x], made one plane at a time to stay in the cache."""

import numpy as np

from sonosweep.core.arrays import Floats, Ints, Singles
from sonosweep.core.kernels import kernel

_REACH = 2.5  # standard deviations


@kernel
def blurred(values: Singles, sigmas: Floats) -> Singles:
    """The mean round each node, over the nodes that exist. `sigmas` are in nodes, along x, y, z."""
    planes, rows, cols = values.shape
    across, down = _bell(sigmas[0], cols), _bell(sigmas[1], rows)
    firsts, deep = _windows(planes, planes, 1.0, sigmas[2])
    # In a frame of zeros, each pass is one sum of shifted copies of the whole plane.
    left, top = len(across) // 2, len(down) // 2
    pitch, size = cols + left, rows * (cols + left)
    framed = np.zeros(size + 2 * top * pitch, np.float32)
    half_done, done = np.zeros(size + 2 * left, np.float32), np.empty(size, np.float32)
    by_row, by_col = _edge_gains(down, rows), _edge_gains(across, cols)
    source, result = values.reshape(-1), np.empty((planes, rows, cols), np.float32)
    for z in range(planes):
        _sum_shifted(source[firsts[z] * rows * cols :], rows * cols, deep[z], done[: rows * cols])
        for y in range(rows):
            start, old = np.uint64((top + y) * pitch), np.uint64(y * cols)
            for x in range(np.uint64(cols)):
                framed[start + x] = done[old + x]
        _sum_shifted(framed, pitch, down, half_done[left : left + size])
        _sum_shifted(half_done, 1, across, done)
        for y in range(rows):
            start, gain = np.uint64(y * pitch), by_row[y]
            for x in range(np.uint64(cols)):
                result[z, y, x] = done[start + x] * by_col[x] * gain
    return result


@kernel
def resampled(values: Singles, counts: Ints, strides: Floats, sigmas: Floats) -> Singles:
    """The means round a centred grid of new nodes, given along x, y and z in the old nodes."""
    planes, rows, cols = values.shape
    lefts, across = _windows(cols, counts[0], strides[0], sigmas[0])
    tops, down = _windows(rows, counts[1], strides[1], sigmas[1])
    firsts, deep = _windows(planes, counts[2], strides[2], sigmas[2])
    source, result = values.reshape(-1), np.empty((counts[2], counts[1], counts[0]), np.float32)
    plane, line = np.empty(rows * cols, np.float32), np.empty(cols, np.float32)
    turned, column = np.empty(cols * counts[1], np.float32), np.empty(counts[1], np.float32)
    height = np.uint64(counts[1])
    for z in range(counts[2]):
        if planes > 1:
            _sum_shifted(source[firsts[z] * rows * cols :], rows * cols, deep[z], plane)
        for y in range(height):
            _sum_shifted((plane if planes > 1 else source)[tops[y] * cols :], cols, down[y], line)
            for x in range(np.uint64(cols)):
                turned[x * height + y] = line[x]
        for x in range(np.uint64(counts[0])):
            _sum_shifted(turned[lefts[x] * counts[1] :], counts[1], across[x], column)
            for y in range(height):
                result[z, y, x] = column[y]
    return result


@kernel
def split_known(values: Singles) -> tuple[Singles, Singles]:
    """The values with 0 for NaN, and weights of 1 where they are known."""
    filled, known = np.empty_like(values), np.empty_like(values)
    source, sums, weights = values.reshape(-1), filled.reshape(-1), known.reshape(-1)
    for n in range(len(source)):
        value = source[n]
        sums[n] = value if value == value else np.float32(0)
        weights[n] = np.float32(value == value)
    return filled, known


@kernel
def where_known(filled: Singles, known: Singles, share: float) -> Singles:
    """Divide the means of the results of `split_known`, in place; NaN under that share known."""
    sums, weights, least = filled.reshape(-1), known.reshape(-1), np.float32(share)
    for n in range(len(sums)):
        sums[n] = sums[n] / weights[n] if weights[n] >= least else np.float32(np.nan)
    return filled


@kernel
def _sum_shifted(source: Singles, pitch: int, weights: Singles, out: Singles) -> None:
    """out[i] = sum(weights[t] source[i + t pitch]), four terms at a time."""
    count, step, odd = np.uint64(len(out)), np.uint64(pitch), (len(weights) - 1) % 4 + 1
    a, b, c, d = weights[0], weights[1 % odd], weights[2 % odd], weights[3 % odd]
    b, c, d = b * np.float32(odd > 1), c * np.float32(odd > 2), d * np.float32(odd > 3)
    j, k, m = (
        step * np.uint64(odd > 1),
        step * np.uint64(2 * (odd > 2)),
        step * np.uint64(3 * (odd > 3)),
    )
    for n in range(count):
        out[n] = a * source[n] + b * source[j + n] + c * source[k + n] + d * source[m + n]
    for tap in range(odd, len(weights), 4):
        a, b, c, d = weights[tap], weights[tap + 1], weights[tap + 2], weights[tap + 3]
        i = np.uint64(tap) * step
        j, k, m = i + step, i + step + step, i + step + step + step
        for n in range(count):
            out[n] += a * source[i + n] + b * source[j + n] + c * source[k + n] + d * source[m + n]


@kernel
def _windows(length: int, count: int, stride: float, sigma: float) -> tuple[Ints, Singles]:
    """For each of `count` centred places, the first node of its mean, and the weights."""
    taps = min(int(2 * _REACH * sigma) + 2, length)
    firsts, weights = np.empty(count, np.int64), np.empty((count, taps), np.float32)
    rate = 0.5 / max(sigma, 0.2) ** 2
    decay = np.exp(-2 * rate)
    for node in range(count):
        centre = (length - 1) / 2 + (node - (count - 1) / 2) * stride
        firsts[node] = min(max(int(np.floor(centre - taps / 2 + 1)), 0), length - taps)
        # exp(-rate d^2) at whole steps of d: the ratio of neighbours falls by a constant factor.
        offset, total = firsts[node] - centre, 0.0
        weight, ratio = np.exp(-rate * offset**2), np.exp(-rate * (2 * offset + 1))
        for tap in range(taps):
            weights[node, tap], total = weight, total + weight
            weight, ratio = weight * ratio, ratio * decay
        for tap in range(taps):
            weights[node, tap] /= total
    return firsts, weights


@kernel
def _bell(sigma: float, length: int) -> Singles:
    half = min(int(_REACH * sigma + 0.5), length - 1)
    weights = np.empty(2 * half + 1, np.float32)
    for tap in range(len(weights)):
        weights[tap] = np.exp(-0.5 * ((tap - half) / (sigma + 1e-9)) ** 2)
    return weights


@kernel
def _edge_gains(weights: Singles, length: int) -> Singles:
    """For each node of a line, one over the weight that falls on the line."""
    gains, half = np.empty(length, np.float32), len(weights) // 2
    for node in range(length):
        total = 0.0
        for tap in range(max(half - node, 0), min(half + length - node, len(weights))):
            total += weights[tap]
        gains[node] = 1 / total
    return gains
