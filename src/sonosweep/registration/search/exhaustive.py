"""For each of many rotations, the match of a template with a pattern at every shift.

The pattern's nodes are half a step apart. It is stored as eight interleaved grids a whole step
apart, so that what one point of the template adds to all the shifts is one contiguous run of bytes.
The cache's speed is the limit, so each byte holds two nodes, and serves two shifts.
"""

import math
from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Bytes, Floats, Ints, Singles
from sonosweep.core.geometry import transform_points
from sonosweep.core.kernels import kernel
from sonosweep.core.threads import thread_map
from sonosweep.registration.images.resampling import SampledImage
from sonosweep.registration.motion import MAX_STRETCH
from sonosweep.registration.search.features import LEVELS, Pattern, SparseTemplate
from sonosweep.registration.search.rotations import Bounds

_RUN = 2048  # shifts summed at a time
_VECTOR = 64  # runs are whole multiples of this, which the widest vector loop takes at once
_THREAD_WORK = 1_000_000_000  # products in one job
_MIN_SUPPORT = 0.25  # of the best-textured place; emptier places are not tried
_PLACE_BITS, _TURN_BITS = 31, 17  # a peak is one integer: score, rotation, place


class ExhaustiveSearch:
    """A template and a pattern, laid out for scanning. `radius_mm` is the part's RMS radius."""

    def __init__(
        self, template: SparseTemplate, pattern: Pattern, bounds: Bounds, radius_mm: float
    ) -> None:
        reach_mm = np.linalg.norm(template.points_mm, axis=1).max(initial=0)
        reach_mm *= 1 if bounds.motion == "rigid" else MAX_STRETCH
        self._template, self._axes, self._grid = template, pattern.axes, pattern.grid
        self._field = _Field.of(pattern, reach_mm, radius_mm, bounds)

    def best(self, turns: Floats, count: int) -> tuple[Floats, Ints]:
        """The best `count` poses with any of (turns, 3, 3), and their scores, best first."""
        field = self._field
        layout = (field.pairs, field.shape, field.apart, field.scales, field.runs)
        turned = self._grid.index_from_world[:3, :3] @ turns, self._axes @ turns
        work = len(turns) * len(self._template.points_mm) * int(np.diff(field.runs).sum())
        jobs = min(work // _THREAD_WORK + 1, len(turns))

        def best_of(job: int) -> Ints:
            heap = np.zeros(count, np.int64)
            _scan(*layout, *self._template, *turned, job, jobs, heap)
            return heap

        heaps = thread_map(best_of, range(jobs), "Searching") if jobs > 1 else [best_of(0)]
        peaks = np.sort(np.concatenate(heaps))[: -count - 1 : -1]
        peaks = peaks[peaks > 0]
        nodes = np.column_stack(np.unravel_index(peaks % 2**_PLACE_BITS, field.shape[1:]))
        poses = np.zeros((len(peaks), 4, 4))
        poses[:, :3, :3], poses[:, 3, 3] = turns[(peaks >> _PLACE_BITS) % 2**_TURN_BITS], 1
        poses[:, :3, 3] = transform_points(
            self._grid.world_from_index, 2 * (nodes - field.first)[:, ::-1]
        )
        return poses, peaks >> (_PLACE_BITS + _TURN_BITS)


@dataclass(frozen=True, eq=False)
class _Field:
    """The full image's pattern, padded with zeros, and the places to try.

    The nodes are (channels, *shape), and `shape` is (4 or 8, planes, rows, cols), with the image
    starting at `first`. Rows and planes share their padding with the next. `pairs` has each node
    in a byte's lower half, and the node `apart` from it in the upper half. `scales`, (2, places),
    evens out the scores of both and is 0 at those not tried. `runs` has the start and the end of
    each stretch to be summed.
    """

    pairs: Bytes
    shape: tuple[int, ...]
    apart: int
    first: Ints
    scales: Singles
    runs: Ints

    @classmethod
    def of(cls, pattern: Pattern, reach_mm: float, radius_mm: float, bounds: Bounds) -> "_Field":
        full = pattern.grid
        reach = reach_mm * np.linalg.norm(full.index_from_world[2::-1, :3], axis=1)
        flat = full.is_flat
        first = np.ceil(reach / 2 + 1).astype(np.int64) * [not flat, 1, 1]
        size = (np.array(full.values.shape) + 1) // 2
        shape = size + first
        shape[int(flat)] += first[int(flat)] + 1 + _VECTOR // shape[int(flat) + 1 :].prod() + 1
        phases = np.zeros((len(pattern.axes), 4 if flat else 8, *shape), np.int8)
        for phase in range(phases.shape[1]):
            nodes = pattern.levels[:, phase // 4 :: 2, phase // 2 % 2 :: 2, phase % 2 :: 2]
            z, y, x = map(slice, first, first + nodes.shape[1:])
            phases[:, phase, z, y, x] = nodes

        # A place that sticks out, or lies partly on blank, sums fewer terms than the others.
        inside = tuple(map(slice, first, first + size))
        coarse = full.world_from_index * [2, 2, 2, 1]
        power = SampledImage(np.square(phases[:, 0], dtype=np.float32).sum(axis=0), coarse)
        support = np.zeros(shape, np.float32)
        support[inside] = power.local_mean(radius_mm / 2)[inside]
        support /= support.max() + 1e-9
        tried = support > _MIN_SUPPORT
        if math.isfinite(bounds.shift_mm):
            places = transform_points(coarse, (np.argwhere(tried) - first)[:, ::-1])
            slack = math.hypot(*bounds.pivot_mm) + 4 * full.voxel_mm
            tried[tried] = np.linalg.norm(places - bounds.home_mm, axis=1) < bounds.shift_mm + slack
        scales = (tried * 1.5 / np.sqrt(np.maximum(support, 0.5))).astype(np.float32).ravel()

        # A volume pairs each plane with the next, which is tried alike, and a picture its halves.
        apart = int((size[1] + 1) // 2 * shape[2] if flat else shape[1] * shape[2])
        both = np.zeros((2, len(scales)), np.float32)
        for start in range(np.ravel_multi_index(tuple(first), shape), len(scales), 2 * apart):
            for half in range(2):
                some = scales[start + half * apart :][:apart]
                both[half, start : start + len(some)] = some
        pairs = (phases.ravel() + np.int8(LEVELS)).view(np.uint8)
        pairs[:-apart] |= pairs[apart:] * np.uint8(16)
        runs = _runs(np.flatnonzero(both[0] + both[1]))
        return cls(pairs, phases.shape[1:], apart, first, both, runs)


@kernel
def _runs(places: Ints) -> Ints:
    """Stretches that hold all the places, bridging the gaps that cost less than a new start."""
    runs, count = np.empty((len(places), 2), np.int64), 0
    for place in places:
        if (
            count == 0
            or place - runs[count - 1, 1] >= _VECTOR
            or place - runs[count - 1, 0] >= _RUN
        ):
            runs[count, 0] = runs[count, 1] = place
            count += 1
        if place >= runs[count - 1, 1]:
            runs[count - 1, 1] += _VECTOR
    return runs[:count]


@kernel
def _scan(
    field: Bytes,
    shape: tuple[int, ...],
    apart: int,
    scales: Singles,
    runs: Ints,
    points: Floats,
    directions: Floats,
    index_from_part: Floats,
    axes_from_part: Floats,
    job: int,
    jobs: int,
    heap: Ints,
) -> None:
    """Keep in `heap` the best peaks of every `jobs`-th rotation."""
    phases, planes, rows, cols = shape
    offsets, sums = np.empty(len(points), np.int64), np.empty((2, _RUN), np.int16)
    for turn in range(job, len(index_from_part), jobs):
        m, axes = index_from_part[turn], axes_from_part[turn]
        for n in range(len(points)):
            px, py, pz = points[n, 0], points[n, 1], points[n, 2]
            x = int(np.rint(m[0, 0] * px + m[0, 1] * py + m[0, 2] * pz))
            y = int(np.rint(m[1, 0] * px + m[1, 1] * py + m[1, 2] * pz))
            z = int(np.rint(m[2, 0] * px + m[2, 1] * py + m[2, 2] * pz))
            channel, nearest = 0, -1.0
            for k in range(len(axes)):
                along = abs(
                    axes[k, 0] * directions[n, 0]
                    + axes[k, 1] * directions[n, 1]
                    + axes[k, 2] * directions[n, 2]
                )
                channel, nearest = (k, along) if along > nearest else (channel, nearest)
            phase = channel * phases + (z & 1) * 4 + (y & 1) * 2 + (x & 1)
            offsets[n] = ((phase * planes + (z >> 1)) * rows + (y >> 1)) * cols + (x >> 1)
        for run in range(len(runs)):
            start, length = runs[run, 0], np.uint64(runs[run, 1] - runs[run, 0])
            for i in range(length):
                sums[0, i] = sums[1, i] = 0
            for n in range(0, len(points), 8):
                a, b = np.uint64(start + offsets[n]), np.uint64(start + offsets[n + 1])
                c, d = np.uint64(start + offsets[n + 2]), np.uint64(start + offsets[n + 3])
                e, f = np.uint64(start + offsets[n + 4]), np.uint64(start + offsets[n + 5])
                g, h = np.uint64(start + offsets[n + 6]), np.uint64(start + offsets[n + 7])
                for i in range(length):
                    bright = field[a + i], field[c + i], field[e + i], field[g + i]
                    dark = field[b + i], field[d + i], field[f + i], field[h + i]
                    upper = np.int8(_sum(bright, 4) - _sum(dark, 4))
                    sums[0, i] += np.int8(_sum(bright, 0) - _sum(dark, 0) - 16 * upper)
                    sums[1, i] += upper
            for half in range(2):
                own, scale = sums[half], scales[half, start:]
                floor = np.float32(max(heap[0] >> (_PLACE_BITS + _TURN_BITS), 1))
                hits = np.int32(0)
                for i in range(length):
                    hits = np.int32(hits + (np.float32(own[i]) * scale[i] >= floor))
                for k in range(np.int64(length) if hits else 0):
                    score = np.float32(own[k]) * scale[k]
                    if score >= floor:
                        found = ((int(score) << _TURN_BITS) + turn) << _PLACE_BITS
                        _offer(heap, found + start + half * apart + k)


@kernel
def _sum(four: tuple[np.uint8, ...], shift: int) -> np.uint8:
    """Of some bytes, or with a shift of 4 of their upper halves. It wraps round."""
    a, b, c, d = four
    return np.uint8((a >> shift) + (b >> shift) + (c >> shift) + (d >> shift))


@kernel
def _offer(heap: Ints, peak: int) -> None:
    """Put the peak in the place of the heap's smallest, if it is larger."""
    if peak <= heap[0]:
        return
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= peak:
            break
        heap[at], at = heap[child], child
    heap[at] = peak
