"""The compiled loops of the local similarity: interpolation, block fits and Gauss-Newton steps.

Every quantity is a row with one entry for each sample, so that the loops use vector instructions.
"""

import numpy as np
from numpy.typing import NDArray

from sonosweep.core.arrays import Floats, Ints, Singles
from sonosweep.core.kernels import kernel

_MIN_BLOCK = 8  # known samples
_CONVERGED = 0.02  # of a node's spacing: a smaller move ends the refinement
_ZERO = np.float32(0)

_Shape = tuple[int, ...]
_Full = tuple[Singles, _Shape, Floats, float]  # channels, shape, index from world, least contrast
_Part = tuple[Singles, Singles, Ints]  # (3, points), their values, and the starts of the blocks


@kernel
def interpolate(channels: Singles, shape: _Shape, m: Floats, points: Singles, out: Singles) -> None:
    """Fill `out`, (channels, 4, points), with the linear interpolant and its gradient in indices.

    `m` takes the (3, points) to indices. The value is NaN outside the grid.
    """
    planes, rows, cols = shape
    count, down, deep = points.shape[1], np.uint32(cols), np.uint32(rows * cols)
    nodes, within = np.zeros(count, np.uint32), np.empty((3, count), np.float32)
    _cells(m[0], points, cols, np.uint32(1), nodes, within[0])
    _cells(m[1], points, rows, down, nodes, within[1])
    _cells(m[2], points, planes, deep, nodes, within[2])
    one = np.uint32(1)
    for c in range(len(channels)):
        values, read = channels[c], out[c]
        for n in range(count):
            at, u, v, w = nodes[n], within[0, n], within[1, n], within[2, n]
            top, low = values[at], values[at + down]
            top_x, low_x = values[at + one] - top, values[at + down + one] - low
            dx, dy = top_x + v * (low_x - top_x), low - top + u * (low_x - top_x)
            value, dz = top + u * top_x + v * dy, _ZERO
            if planes > 1:
                top, low = values[at + deep], values[at + deep + down]
                top_x, low_x = values[at + deep + one] - top, values[at + deep + down + one] - low
                far_dx, far_dy = top_x + v * (low_x - top_x), low - top + u * (low_x - top_x)
                dz = top + u * top_x + v * far_dy - value
                dx, dy = dx + w * (far_dx - dx), dy + w * (far_dy - dy)
            read[0, n], read[1, n], read[2, n], read[3, n] = value + w * dz, dx, dy, dz


@kernel
def _cells(
    m: Floats,
    points: Singles,
    size: int,
    pitch: np.uint32,
    nodes: NDArray[np.uint32],
    within: Singles,
) -> None:
    """Along one axis, add each point's cell to `nodes`, and give its place `within` the cell."""
    a, b, c, d = np.float32(m[0]), np.float32(m[1]), np.float32(m[2]), np.float32(m[3])
    low, high, last = np.float32(-0.5), np.float32(size - 0.5), np.float32(max(size - 2, 0))
    x, y, z = points[0], points[1], points[2]
    for n in range(len(nodes)):
        place = a * x[n] + b * y[n] + c * z[n] + d
        cell = place if place > _ZERO else _ZERO
        cell = np.floor(cell if cell < last else last)
        within[n] = place - cell if (place >= low) & (place <= high) else np.float32(np.nan)
        nodes[n] += np.uint32(np.int32(cell)) * pitch


@kernel
def fit_blocks(
    read: Singles, part: _Part, flat: float, centred: Singles, gains: Singles
) -> tuple[float, float]:
    """Fit each block of the part by the channels that were `read`; return the score and overlap.

    `centred` gets the part and the first and last channels less their blocks' means, and 0 where
    unknown. `gains` gets for each block: the known samples, the gain of each channel, the gain of
    the first channel that its slopes take, and the variance that is explained.
    """
    _, values, starts = part
    last = len(read) - 1
    first, second, p, f, g = read[0, 0], read[last, 0], centred[0], centred[1], centred[2]
    explained = total = covered = 0.0
    for block in range(len(starts) - 1):
        members = range(np.uint64(starts[block]), np.uint64(starts[block + 1]))
        count = sp = sf = sg = pp = ff = gg = pf = pg = fg = _ZERO
        for n in members:
            own, a, b = values[n], first[n], second[n]
            count += np.float32(1) if a == a else _ZERO
            sp += own if a == a else _ZERO
            sf += a if a == a else _ZERO
            sg += b if a == a else _ZERO
        sp, sf, sg = sp / count, sf / count, sg / count
        for n in members:
            own, a, b = values[n], first[n], second[n]
            own = own - sp if a == a else _ZERO
            b = b - sg if a == a else _ZERO
            a = a - sf if a == a else _ZERO
            p[n], f[n], g[n] = own, a, b
            pp, ff, gg = pp + own * own, ff + a * a, gg + b * b
            pf, pg, fg = pf + own * a, pg + own * b, fg + a * b
        covered += np.float64(count)
        if count < _MIN_BLOCK:
            gains[block] = 0
            continue
        floor = np.float64(count) * flat**2
        lean = fg / (ff + floor)  # the gradient magnitude enters by what the values leave of it
        gain_f = pf / (ff + floor)
        gain_g = last * (pg - lean * pf) / (max(gg - lean * fg, 0.0) + floor)
        total += np.float64(pp)
        if last:
            fitted = gain_f * pf + gain_g * (pg - lean * pf)
            fitted -= (pp - fitted) * 2 / (count - 3)  # less what chance would fit
            gain_f = pull = gain_f - lean * gain_g
        else:
            fitted = abs(gain_f) * pf
            pull = max(gain_f, 0.3 * np.sqrt(pp / (ff + floor)))
        explained += fitted
        for column, value in enumerate((np.float64(count), gain_f, gain_g, pull, fitted)):
            gains[block, column] = value
    return (explained / total if total > 0 else 0.0), covered / len(values)


@kernel
def _slopes(read: Singles, starts: Ints, centred: Singles, gains: Singles, out: Singles) -> None:
    """Fill `out` with the three slopes of the fitted values, in indices, and the residuals."""
    for block in range(len(starts) - 1):
        members = range(np.uint64(starts[block]), np.uint64(starts[block + 1]))
        gain_f, gain_g, pull = gains[block, 1], gains[block, 2], gains[block, 3]
        for axis in range(3):
            for n in members:
                slope = pull * read[0, axis + 1, n] + gain_g * read[-1, axis + 1, n]
                out[axis, n] = slope if read[0, 0, n] == read[0, 0, n] else _ZERO
        for n in members:
            out[3, n] = centred[0, n] - gain_f * centred[1, n] - gain_g * centred[2, n]


@kernel
def _normal_equations(
    slopes: Singles, part: _Part, known: Singles, moves: Floats, rows: Singles, system: Floats
) -> None:
    """Fill `system` with [J^T J, J^T r], with each block's offset projected out.

    Each of `moves` is (3, 4), and takes a point to its change of index. `rows` is work space.
    """
    points, _, starts = part
    free, x, y, z = len(moves), points[0], points[1], points[2]
    system[:] = 0.0
    for i in range(free):
        row = rows[i]
        row[:] = 0
        for axis in range(3):
            m, slope = moves[i, axis], slopes[axis]
            a, b, c, d = np.float32(m[0]), np.float32(m[1]), np.float32(m[2]), np.float32(m[3])
            for n in range(len(row) if a or b or c or d else 0):
                row[n] += slope[n] * (a * x[n] + b * y[n] + c * z[n] + d)
        for j in range(i + 2):
            other, dot = rows[j] if j <= i else slopes[3], _ZERO
            for n in range(len(row)):
                dot += row[n] * other[n]
            system[i, j if j <= i else free] = dot
    sums = np.empty(free)
    for block in range(len(starts) - 1):
        for i in range(free if known[block] else 0):
            total = _ZERO
            for n in range(np.uint64(starts[block]), np.uint64(starts[block + 1])):
                total += rows[i, n]
            sums[i] = total
            for j in range(i + 1):
                system[i, j] -= sums[i] * sums[j] / known[block]
    for i in range(free):
        for j in range(i):
            system[j, i] = system[i, j]


@kernel
def refine_poses(
    full: _Full,
    part: _Part,
    generators: Floats,
    node_mm: float,
    rounds: int,
    poses: Floats,
    scores: Floats,
    overlaps: Floats,
    information: Floats,
) -> None:
    """Improve `poses` in place, by steps of at most a node, and fill in the other three.

    A step is a sum of `generators`, (motions, 4, 4), whose unit moves the part about a millimetre.
    """
    channels, shape, index_from_world, flat = full
    count, free, told = len(part[1]), len(generators), information.shape[1]
    read = np.empty((len(channels), 4, count), np.float32)
    work, gains = np.empty((7 + free, count), np.float32), np.empty((len(part[2]), 5), np.float32)
    centred, slopes, rows = work[:3], work[3:7], work[7:]
    system, step, moves = np.empty((free, free + 1)), np.empty(free), np.empty((free, 4, 4))
    m, trial, small = np.empty((4, 4)), np.empty((4, 4)), np.empty((4, 4))
    for n in range(len(poses)):
        _copy(poses[n], trial)
        stretch, length = 1.0, 0.0
        for attempt in range(rounds + 1):
            _product(index_from_world, trial, m)
            interpolate(channels, shape, m, part[0], read)
            score, overlap = fit_blocks(read, part, flat, centred, gains)
            if attempt == 0 or score > scores[n]:
                scores[n], overlaps[n] = score, overlap
                _copy(trial, poses[n])
                if attempt == rounds:
                    break
                for i in range(free):
                    _product(m, generators[i], moves[i])
                _slopes(read, part[2], centred, gains, slopes)
                _normal_equations(slopes, part, gains[:, 0], moves, rows, system)
                _copy(system[: min(free, told), : min(free, told)], information[n])
                length = _solve(system, step)
                # Texture that the images do not share inflates J^T J, so lengthen the step.
                stretch = 1 / max(score, 0.4) if attempt == 0 else stretch * 1.3
                stretch = min(stretch, node_mm / length)
            else:
                stretch *= 0.35
            if not stretch * length > _CONVERGED * node_mm:
                break
            exponential(generators, step, stretch, small)
            _product(poses[n], small, trial)


@kernel
def _solve(system: Floats, step: Floats) -> float:
    """Solve the slightly damped system into `step`, destroying it, and return the step's length."""
    free, damping = len(step), 1e-30
    for i in range(free):
        damping += 1e-4 * abs(system[i, i])
    for i in range(free):
        system[i, i] += damping
        for below in range(i + 1, free):
            factor = system[below, i] / system[i, i]
            for j in range(i + 1, free + 1):
                system[below, j] -= factor * system[i, j]
    squares = 0.0
    for i in range(free - 1, -1, -1):
        step[i] = system[i, free]
        for j in range(i + 1, free):
            step[i] -= system[i, j] * step[j]
        step[i] /= system[i, i]
        squares += step[i] ** 2
    return float(np.sqrt(squares))


@kernel
def exponential(generators: Floats, step: Floats, stretch: float, out: Floats) -> None:
    """exp(stretch sum(step generators)) by Horner's rule, so that a rigid step stays rigid."""
    total, term = np.zeros((4, 4)), np.zeros((4, 4))
    for k in range(len(step)):
        for i in range(4):
            for j in range(4):
                total[i, j] += stretch * step[k] * generators[k, i, j]
    for order in range(16, 0, -1):
        for i in range(4):
            for j in range(4):
                out[i, j] = term[i, j] / order + (i == j)
        _product(total, out, term)


@kernel
def _product(a: Floats, b: Floats, out: Floats) -> None:
    for i in range(4):
        for j in range(4):
            out[i, j] = (
                a[i, 0] * b[0, j] + a[i, 1] * b[1, j] + a[i, 2] * b[2, j] + a[i, 3] * b[3, j]
            )


@kernel
def _copy(source: Floats, target: Floats) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]
