"""Blocks of a sweep's tissue, and where a reference volume says that each of them lies."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools, Bytes, Floats, Ints, Singles
from sonosweep.core.geometry import invert, transform_points
from sonosweep.core.kernels import kernel
from sonosweep.core.status import FrameStatus
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.core.trajectory import Trajectory
from sonosweep.registration.images.resampling import SampledImage
from sonosweep.registration.images.samples import Samples
from sonosweep.registration.metrics.lc2_kernels import interpolate
from sonosweep.registration.similarity import Fits, LocalSimilarity
from sonosweep.volume import grid as boxes
from sonosweep.volume.compounder import Compounder

_MAX_CARRIERS = 300
_MIN_KNOWN = 20  # samples of a block
_CHANCE = 4.0  # samples' worth of variance that each channel explains of an unrelated block
_OUTLYING = 4.0  # Cauchy weights: a block with this many times the usual chi-square counts half


def compounded(
    scan: TrackedSweep, poses: Floats, voxel_mm: float, frames: slice = slice(None)
) -> SampledImage:
    """The volume of some frames at these poses, unknown where nothing was scanned."""
    status = np.full(len(poses), FrameStatus.NO_POSE, object)
    status[frames] = scan.trajectory.status[frames]
    part = Trajectory(poses=poses, status=tuple(status))
    placed = part.poses[part.usable]
    corners = transform_points(placed, boxes.hull_mm(scan.region))
    compounder = Compounder(boxes.VoxelGrid.around(corners, boxes.mean_axes(placed), voxel_mm))
    compounder.add_sweep(scan, part)
    volume = compounder.volume()
    return SampledImage(volume.array.astype(np.float32), volume.world_from_index).keeping(
        _echoes(volume.array)
    )


def _echoes(grey: Bytes) -> Bools:
    """Black that reaches the outside is shadow or lost contact, not anatomy; a cyst is enclosed."""
    pieces = ndimage.label(np.pad(grey <= 1, 1, constant_values=True))[0]
    blind = (pieces == 1)[1:-1, 1:-1, 1:-1] & (grey > 0)
    known: Bools = (grey > 0) & ~ndimage.binary_dilation(blind)
    return known if known.any() else grey > 0


class Matches(NamedTuple):
    """For each block, the normal equations `information @ shift = gradient` of its best shift.

    A block along an edge has information only across it, and one that matches nothing has none.
    """

    information: Floats
    gradient: Floats

    @property
    def matched(self) -> Bools:
        return np.asarray(self.information[:, 0, 0] > 0)

    @property
    def chi_squares(self) -> Floats:
        """shift^T information shift / 3 for each block."""
        ridge = 1e-3 * np.trace(self.information, axis1=1, axis2=2)[:, None, None] + 1e-12
        shifts = np.linalg.solve(self.information + ridge * np.eye(3), self.gradient[..., None])
        return np.asarray((shifts[..., 0] * self.gradient).mean(axis=1))

    def weighted(self, weights: Floats) -> "Matches":
        return Matches(self.information * weights[:, None, None], self.gradient * weights[:, None])

    def robust(self) -> "Matches":
        """With less weight on blocks that disagree, as shadows and moving tissue do."""
        if not self.matched.any():
            return self
        chi_squares = self.chi_squares
        usual = np.average(chi_squares, weights=np.sqrt(self.information[:, 0, 0].clip(0))) + 1e-12
        return self.weighted(1 / (1 + chi_squares / (_OUTLYING * usual)))


@dataclass(frozen=True, eq=False)
class Blocks:
    """Samples of a sweep's volume, each in the space of the frame that carries it along."""

    samples: Samples
    frames: Ints

    @classmethod
    def of(cls, scan: TrackedSweep, poses: Floats, samples: Samples) -> "Blocks":
        """Give each sample of the volume compounded at `poses` to its nearest frame."""
        frames = nearest_frames(scan, poses, samples.points_mm)
        local = carried(invert(poses), frames, samples.points_mm)
        return cls(replace(samples, points_mm=local), frames)

    @cached_property
    def middles(self) -> Ints:
        """The frame half-way through each block."""
        means = np.rint(self.means(self.frames[:, None].astype(float)))
        return means[:, 0].astype(np.int64)

    def points_mm(self, poses: Floats) -> Floats:
        """Where the samples lie when the frames have these poses."""
        return carried(poses, self.frames, self.samples.points_mm)

    def means(self, values: Floats) -> Floats:
        """The mean over each block of (samples, n)."""
        starts = self.samples.starts
        return np.asarray(np.add.reduceat(values, starts[:-1]) / np.diff(starts)[:, None])

    def score(self, similarity: LocalSimilarity, placement: Floats, points_mm: Floats) -> Fits:
        """How well the reference explains the samples, which `placement` takes into its world."""
        return similarity.score(replace(self.samples, points_mm=points_mm), placement[None])

    def match(self, similarity: LocalSimilarity, placement: Floats, points_mm: Floats) -> Matches:
        """Fit each block by gains on the reference's channels, an offset and a small shift."""
        full, count = similarity.full, len(similarity.channels)
        index_from_sweep = full.index_from_world @ placement
        read = np.empty((count, 4, len(points_mm)), np.float32)
        points = np.ascontiguousarray(points_mm.T, np.float32)
        interpolate(similarity.channels, full.values.shape, index_from_sweep, points, read)
        moments, known = _moments(
            read, self.samples.levelled, self.samples.starts, index_from_sweep
        )

        flat = (known * (0.1 * full.contrast) ** 2 + 1e-12)[:, None, None] * np.eye(count)
        fitted = np.linalg.solve(moments[:, :count, :count] + flat, moments[:, :count, count:])
        left = moments[:, count:, count:] - moments[:, count:, :count] @ fitted
        gains = fitted[..., 0].clip(0 if count == 1 else -np.inf)
        mix = (gains[..., None, None] * np.eye(3)).reshape(len(gains), -1, 3)
        explained = (gains * moments[:, :count, count]).sum(axis=1) / known.clip(1)
        by_chance = _CHANCE * count * moments[:, count, count] / known.clip(1) ** 2
        real = (1 - by_chance / explained.clip(1e-9)).clip(0)
        noise = left[:, 0, 0] / known.clip(1) + 0.1  # of levelled values, whose variance is under 1
        matches = Matches(mix.mT @ left[:, 1:, 1:] @ mix, (left[:, :1, 1:] @ mix)[:, 0])
        return matches.weighted(real * (known >= _MIN_KNOWN) / noise)


@kernel
def _moments(read: Singles, own: Singles, starts: Ints, m: Floats) -> tuple[Floats, Floats]:
    """For each block, the centred products of its known samples' columns, and their number.

    The columns are the channels that were read, the sweep's `own` value, and each channel's slopes
    in the space that `m` takes to indices.
    """
    channels, size, blocks = len(read), 4 * len(read) + 1, len(starts) - 1
    moments, counts = np.zeros((blocks, size, size)), np.zeros(blocks)
    table = np.empty((size, np.diff(starts).max()))
    for block in range(blocks):
        count = 0
        for n in range(starts[block], starts[block + 1]):
            if np.isnan(read[0, 0, n] + read[-1, 0, n]):
                continue
            table[channels, count] = own[n]
            for c in range(channels):
                table[c, count], x, y, z = (
                    read[c, 0, n],
                    read[c, 1, n],
                    read[c, 2, n],
                    read[c, 3, n],
                )
                for axis in range(3):
                    slope = x * m[0, axis] + y * m[1, axis] + z * m[2, axis]
                    table[channels + 1 + 3 * c + axis, count] = slope
            count += 1
        counts[block] = count
        for i in range(size):
            mean = 0.0
            for n in range(count):
                mean += table[i, n]
            for n in range(count):
                table[i, n] -= mean / count
            for j in range(i + 1):
                total = 0.0
                for n in range(count):
                    total += table[i, n] * table[j, n]
                moments[block, i, j] = moments[block, j, i] = total
    return moments, counts


def nearest_frames(scan: TrackedSweep, poses: Floats, points_mm: Floats) -> Ints:
    """For each point, the usable frame that passes nearest to it at these poses."""
    usable = np.flatnonzero(scan.trajectory.usable)
    carriers, echoes = usable[:: len(usable) // _MAX_CARRIERS + 1], scan.region.points_mm
    low, high = echoes.min(axis=0), echoes.max(axis=0)
    from_world = invert(poses[carriers])[:, :3]
    from_world[..., 3] -= (low + high) / 2
    given = (from_world, (high - low) / 2, points_mm.T)
    return carriers[_nearest_box(*(np.ascontiguousarray(each, np.float32) for each in given))]


@kernel
def _nearest_box(from_world: Singles, halves: Singles, points: Singles) -> Ints:
    """For each of (3, points), which of some boxes about their spaces' origins is nearest."""
    count = points.shape[1]
    nearest, least = np.zeros(count, np.int64), np.full(count, np.inf, np.float32)
    for box in range(len(from_world)):
        m = from_world[box]
        for n in range(count):
            square = np.float32(0)
            for i in range(3):
                along = m[i, 0] * points[0, n] + m[i, 1] * points[1, n] + m[i, 2] * points[2, n]
                beyond = max(abs(along + m[i, 3]) - halves[i], np.float32(0))
                square += beyond * beyond
            nearest[n] = box if square < least[n] else nearest[n]
            least[n] = min(square, least[n])
    return nearest


@kernel
def carried(poses: Floats, frames: Ints, points_mm: Floats) -> Floats:
    """Each point moved by the pose of its own frame."""
    moved = np.empty((len(frames), 3))
    for n in range(len(frames)):
        k, x, y, z = frames[n], points_mm[n, 0], points_mm[n, 1], points_mm[n, 2]
        for i in range(3):
            moved[n, i] = (
                poses[k, i, 0] * x + poses[k, i, 1] * y + poses[k, i, 2] * z + poses[k, i, 3]
            )
    return moved
