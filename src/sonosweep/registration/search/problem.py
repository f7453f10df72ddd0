"""A part and a full image, ready to be compared at any scale."""

import math
from functools import cached_property

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.geometry import transform_points
from sonosweep.registration.images.resampling import SampledImage
from sonosweep.registration.images.samples import Samples
from sonosweep.registration.modality import Modality
from sonosweep.registration.motion import SCANNED_SIZES, Motion, strains
from sonosweep.registration.search.rotations import Bounds, Shape
from sonosweep.registration.similarity import Fits, LocalSimilarity

MIN_OVERLAP = 0.45  # a pose that leaves less of the part on known values is not a place
_ACROSS = (32, 13.5, 7.5)  # steps across a part that is a line, a square and a cube
_ORIGIN = np.zeros(3)
_CUT_MARGIN = 6  # nodes round the part
_CUT_NODES = 50_000  # the overhead of working on one cut-out, as a number of nodes


class Pyramid:
    """One image, coarsened on demand; each level is made from the nearest finer one."""

    def __init__(self, grid: SampledImage) -> None:
        self.grid = grid
        self._levels = {0.0: grid}

    def at(self, step_mm: float) -> SampledImage:
        if step_mm not in self._levels:
            self._levels[step_mm] = self.nearest(step_mm).coarsened(step_mm)
        return self._levels[step_mm]

    def nearest(self, step_mm: float) -> SampledImage:
        """The coarsest level at hand whose nodes are at most a step apart."""
        return self._levels[max(step for step in self._levels if step <= step_mm)]


class RegistrationProblem:
    """Poses map the part's centred space, whose origin is its centroid, to the full image's world.

    `step_mm`, an eighth of a solid part's side, is the unit of every scale in the search.
    `home_mm` is the centre of the part's image, and the other arguments bound its motion.
    """

    def __init__(
        self,
        part: SampledImage,
        full: SampledImage,
        home_mm: Floats = _ORIGIN,
        max_shift_mm: float = math.inf,
        max_angle_rad: float = math.pi,
        motion: Motion = "rigid",
    ) -> None:
        points = Samples.of(part, 1000).points_mm
        centroid = np.ones(len(points)) @ points / len(points)
        self.centred_from_part = np.eye(4)
        self.centred_from_part[:3, 3] = -centroid
        self.shape = Shape.of(points - centroid)
        self.bounds = Bounds(home_mm - centroid, home_mm, max_shift_mm, max_angle_rad, motion)
        self.voxel_mm = max(part.voxel_mm, full.voxel_mm)
        steps = np.cumprod(self.shape.sides_mm) ** (1 / np.arange(1, 4)) / _ACROSS
        self.is_thin = bool(steps.argmax() < 2) and not full.is_flat  # a slice or slab in a volume
        self.step_mm = max(float(steps.max()), self.voxel_mm)
        self.motion = motion
        self.sizes = np.ones(1) if motion == "rigid" else SCANNED_SIZES
        if math.isfinite(max_shift_mm):
            reach_mm = np.linalg.norm(part.corners_mm - home_mm, axis=1).max() * self.sizes.max()
            full = full.around(home_mm[None], reach_mm + max_shift_mm + self.step_mm)
        self.part, self.full = Pyramid(part.moved(self.centred_from_part)), Pyramid(full)
        self._whole: set[float] = set()  # the scales at which all of the full image is prepared
        self._cuts: dict[float, list[tuple[Floats, SampledImage]]] = {}  # with the part's corners
        self._similarities: dict[tuple[SampledImage, float, Modality], LocalSimilarity] = {}
        self._samples: dict[tuple[float, Modality, int], Samples] = {}

    @cached_property
    def axes(self) -> Floats:
        """The part's principal directions, as rows, along which it is long enough to stretch."""
        sides_mm = self.shape.sides_mm
        long = sides_mm > min(2 * self.step_mm, sides_mm[0] / 2)
        return np.asarray(self.shape.axes_mm.T[long] * 12**0.5 / sides_mm[long, None])

    def scale_mm(self, share: float) -> float:
        """A share of the step, or the size of a voxel if that is more."""
        return max(self.step_mm * share, self.voxel_mm)

    def shifts(self, step_mm: float) -> float:
        """How many shifts a scan of the full image tries."""
        full = self.full.grid
        return float(np.maximum(full.size * full.spacing_mm / step_mm, 1).prod())

    def refine(
        self,
        poses: Floats,
        scale_mm: float,
        samples: int,
        rounds: int,
        modality: Modality,
        motion: Motion | None = None,
    ) -> Fits:
        """Refine each pose, comparing that many samples at that scale. `motion` overrides."""
        if not len(poses):
            return Fits(poses, np.empty(0), np.empty(0), np.empty((0, 6, 6)))
        chosen, jobs = self._compared(poses, scale_mm, samples, modality)
        free = strains(motion or self.motion, self.axes)
        return Fits.joined([each.refine(chosen, starts, rounds, free) for each, starts in jobs])

    def by_block(self, poses: Floats, scale_mm: float, samples: int, modality: Modality) -> Floats:
        """The variance that each pose explains in each block of the part: (poses, blocks)."""
        chosen, jobs = self._compared(poses, scale_mm, samples, modality)
        return np.concatenate([each.by_block(chosen, starts) for each, starts in jobs])

    def full_at(self, poses: Floats, scale_mm: float) -> list[tuple[SampledImage, Floats]]:
        """The full image at a scale, as a whole or cut round each pose, with the poses on each."""
        source, margin_mm = self.full.nearest(scale_mm), _CUT_MARGIN * scale_mm
        cuts = self._cuts.setdefault(scale_mm, [])
        if scale_mm in self._whole or not self._cuts_are_cheaper(source, len(poses), margin_mm):
            self._whole.add(scale_mm)
            return [(self.full.at(scale_mm), poses)]

        def cut(pose: Floats) -> SampledImage:
            corners = transform_points(pose, self.part.grid.corners_mm)
            for earlier, image in cuts:
                if np.linalg.norm(corners - earlier, axis=1).max() < margin_mm / 3:
                    return image
            cuts.append((corners, source.around(corners, margin_mm).coarsened(scale_mm)))
            return cuts[-1][1]

        return [(cut(pose), pose[None]) for pose in poses]

    def _compared(
        self, poses: Floats, scale_mm: float, samples: int, modality: Modality
    ) -> tuple[Samples, list[tuple[LocalSimilarity, Floats]]]:
        """The part's samples, and each image of `full_at` prepared for comparison."""
        jobs = []
        for image, own in self.full_at(poses, scale_mm):
            if (key := (image, scale_mm, modality)) not in self._similarities:
                self._similarities[key] = LocalSimilarity.of(*key)
            jobs.append((self._similarities[key], own))
        if (kind := (scale_mm, modality, samples)) not in self._samples:
            self._samples[kind] = jobs[0][0].sample(self.part.at(scale_mm), samples)
        return self._samples[kind], jobs

    def _cuts_are_cheaper(self, source: SampledImage, count: int, margin_mm: float) -> bool:
        """Whether preparing a box round each of `count` poses beats preparing the whole image."""
        if count * _CUT_NODES > source.values.size:
            return False
        side_mm = 1.3 * np.ptp(self.part.grid.corners_mm, axis=0).max() + 2 * margin_mm
        nodes = np.minimum(side_mm / source.spacing_mm, source.size).prod()
        return bool(count * (nodes + _CUT_NODES) < source.values.size)
