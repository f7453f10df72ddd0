"""How well the full image explains the part, block by block, and the pose that does so best.

In each block the part's values are fitted by a gain and an offset on the full image's values, and
across modalities also on its gradient magnitude, as in LC2.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sonosweep.core.arrays import Floats, Ints, Singles
from sonosweep.core.threads import thread_map
from sonosweep.registration.images.gradients import gradient_magnitude
from sonosweep.registration.images.resampling import SampledImage
from sonosweep.registration.images.samples import Samples
from sonosweep.registration.metrics.lc2_kernels import fit_blocks, interpolate, refine_poses
from sonosweep.registration.modality import Modality
from sonosweep.registration.motion import NO_STRAINS, generators

_THREAD_WORK = 400_000  # interpolations in one job; fewer do not repay a thread
_FLAT = 0.1  # contrast under this share of the typical step between nodes explains nothing
_BLOCK_SAMPLES = {Modality.SAME: 64, Modality.DIFFERENT: 100}


class Fits(NamedTuple):
    """For each pose: the share of local variance explained, and the share of the part covered.

    `information` is the Gauss-Newton matrix of a small motion of the part, in the order x, y,
    turn about z, z, turn about x, turn about y, with turns in millimetres at the part's radius.
    It is 0 for a pose that was only scored.
    """

    poses: Floats
    scores: Floats
    overlaps: Floats
    information: Floats

    @classmethod
    def joined(cls, groups: Sequence["Fits"]) -> "Fits":
        if len(groups) == 1:
            return groups[0]
        return cls(*map(np.concatenate, zip(*groups, strict=True)))

    def take(self, chosen: Ints) -> "Fits":
        return Fits(*[field[chosen] for field in self])


@dataclass(frozen=True, eq=False)
class LocalSimilarity:
    """Scores and refines poses of a part in one full image. Build it with `LocalSimilarity.to`.

    The score is the share of the part's variance within small blocks that the full image explains:
    by a gain and an offset within a modality, and also by its gradient magnitude across them [1]_.

    Parameters
    ----------
    full : SampledImage
        The full image, at the scale of the comparison.
    step_mm : float
        That scale. One step of `refine` moves the part by at most this much.
    channels : ndarray of float32, shape (1 or 2, nodes)
        The full image's values, and across modalities its gradient magnitude.

    References
    ----------
    .. [1] Fuerst, Wein, Müller and Navab, "Automatic ultrasound-MRI registration for neurosurgery
       using the 2D and 3D LC2 metric", Medical Image Analysis 18, 2014.
       :doi:`10.1016/j.media.2014.04.008`

    Examples
    --------
    >>> from scipy.ndimage import gaussian_filter
    >>> values = gaussian_filter(np.random.default_rng(0).random((1, 64, 64), np.float32), 2)
    >>> image = SampledImage(values, np.eye(4))
    >>> similarity = LocalSimilarity.to(image, 1.0, same_modality=True)
    >>> start = np.eye(4)
    >>> start[0, 3] = 1.5
    >>> fits = similarity.refine(similarity.sample(image, 2000), start[None], rounds=10)
    >>> bool(abs(fits.poses[0, 0, 3]) < 0.1 and fits.scores[0] > 0.95)
    True
    """

    full: SampledImage
    step_mm: float
    channels: Singles

    @classmethod
    def to(cls, full: SampledImage, step_mm: float, *, same_modality: bool) -> "LocalSimilarity":
        """Prepare a full image for comparison.

        Parameters
        ----------
        full : SampledImage
            The full image, already coarsened to `step_mm`.
        step_mm : float
            The distance between its nodes.
        same_modality : bool
            Whether the part has the same contrast. An inverted block then counts against a match.

        Returns
        -------
        LocalSimilarity
        """
        return cls.of(full, step_mm, Modality.SAME if same_modality else Modality.DIFFERENT)

    @classmethod
    def of(cls, full: SampledImage, step_mm: float, modality: Modality) -> "LocalSimilarity":
        """`to`, given a `Modality`."""
        if modality is Modality.SAME:
            return cls(full, step_mm, full.values.reshape(1, -1))
        values, edges = (
            _evened(grid, step_mm) for grid in (full, full.holding(gradient_magnitude(full)))
        )
        return cls(values, step_mm, np.stack([values.values.ravel(), edges.values.ravel()]))

    @property
    def modality(self) -> Modality:
        return Modality.SAME if len(self.channels) == 1 else Modality.DIFFERENT

    def sample(self, part: SampledImage, limit: int) -> Samples:
        """About `limit` samples of a part coarsened to the same scale, in blocks that suit them."""
        if self.modality is Modality.DIFFERENT:
            part = _evened(part, self.step_mm)
        return Samples.of(part, limit, _BLOCK_SAMPLES[self.modality])

    def score(self, samples: Samples, poses: Floats) -> Fits:
        """Judge each of (poses, 4, 4), which may be any affine maps from samples to the world."""
        return self.refine(samples, poses, 0)

    def by_block(self, samples: Samples, poses: Floats) -> Floats:
        """The variance that each pose explains in each block of the samples: (poses, blocks)."""
        part, count = (samples.rows_mm, samples.levelled, samples.starts), len(samples.values)
        read, work = (
            np.empty((len(self.channels), 4, count), np.float32),
            np.empty((3, count), np.float32),
        )
        fits = np.empty((len(poses), len(samples.starts) - 1, 5), np.float32)
        for fit, index_from_part in zip(fits, self.full.index_from_world @ poses, strict=True):
            interpolate(self.channels, self.full.values.shape, index_from_part, part[0], read)
            fit_blocks(read, part, _FLAT * self.full.contrast, work, fit)
        return fits[..., 4].astype(float)

    def refine(
        self, samples: Samples, poses: Floats, rounds: int, strains: Floats = NO_STRAINS
    ) -> Fits:
        """Move each pose towards a higher score, by Gauss-Newton.

        Parameters
        ----------
        samples : Samples
            Points of the part, from `sample`.
        poses : ndarray, shape (poses, 4, 4)
            Starts, each from the part's space to the full image's.
        rounds : int
            The largest number of steps.
        strains : ndarray, shape (strains, 4, 4)
            The generators of the stretches that are allowed. Without any, the motion is rigid.

        Returns
        -------
        Fits
            The refined poses, with their scores and overlaps.
        """
        count = len(poses)
        fits = Fits(
            np.array(poses, float), np.zeros(count), np.zeros(count), np.zeros((count, 6, 6))
        )
        if not len(samples.values):
            return fits
        full = (
            self.channels,
            self.full.values.shape,
            self.full.index_from_world,
            _FLAT * self.full.contrast,
        )
        part = (samples.rows_mm, samples.levelled, samples.starts)
        steps = generators(strains, samples.radius_mm, planar=self.full.is_flat)
        each = max(1, _THREAD_WORK // (len(samples.values) * (rounds + 1)))

        def job(first: int) -> None:
            share = (field[first : first + each] for field in fits)
            refine_poses(full, part, steps, self.step_mm, rounds, *share)

        if count > each:
            thread_map(job, range(0, count, each))
        else:
            job(0)
        return fits


def values_at(grid: SampledImage, points_mm: Floats, poses: Floats) -> Singles:
    """The grid's values at (points, 3) under each pose, NaN where unknown: (poses, points)."""
    channel, result = grid.values.reshape(1, -1), np.empty((len(poses), len(points_mm)), np.float32)
    points = np.ascontiguousarray(points_mm.T, np.float32)
    read = np.empty((1, 4, len(points_mm)), np.float32)
    for row, index_from_part in zip(result, grid.index_from_world @ poses, strict=True):
        interpolate(channel, grid.values.shape, index_from_part, points, read)
        row[:] = read[0, 0]
    return result


def _evened(grid: SampledImage, step_mm: float) -> SampledImage:
    """What is compared across modalities: fine detail only, at even contrast.

    Unrelated blocks share slopes by chance, and a gain of either sign would fit those. And faint
    tissue beside bone says more about the place than the bone does.
    """
    return grid.evened(1.25 * step_mm, 2 * step_mm, 0.15)
