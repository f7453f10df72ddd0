"""The refiner of a part: from rough poses to a ranking of distinct places."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sonosweep.core.arrays import Bools, Floats
from sonosweep.registration import verdict
from sonosweep.registration.evidence import ENOUGH, OVERWHELMING, Evidence, are_far
from sonosweep.registration.metrics.lc2_kernels import exponential
from sonosweep.registration.modality import Modality
from sonosweep.registration.motion import NO_STRAINS, generators
from sonosweep.registration.search.global_search import Outcome
from sonosweep.registration.search.problem import MIN_OVERLAP, RegistrationProblem
from sonosweep.registration.search.rotations import even_rotations
from sonosweep.registration.similarity import Fits
from sonosweep.registration.verdict import Thresholds, best_score, lead, strengths


class Stage(NamedTuple):
    """Refine the best few candidates; `scale` is a share of the problem's step."""

    candidates: int
    scale: float
    samples: int
    rounds: int


_PICTURE_STAGES = {
    Modality.SAME: (Stage(12, 0.5, 350, 5), Stage(4, 0.25, 1500, 4)),
    Modality.DIFFERENT: (Stage(16, 0.5, 700, 6), Stage(5, 0.25, 2500, 8)),
}
_VOLUME_STAGES = {
    Modality.SAME: (Stage(100, 0.5, 400, 6), Stage(16, 0.5, 1500, 6), Stage(5, 0.25, 6000, 8)),
    Modality.DIFFERENT: (Stage(20, 0.5, 1500, 6), Stage(8, 0.33, 4000, 8), Stage(3, 0.2, 48000, 8)),
}
# Set on the cases of `benchmarks/locating.py`.
THRESHOLDS = {
    Modality.SAME: Thresholds(0.25, 0.65, 0.8),
    Modality.DIFFERENT: Thresholds(0.06, 0.3, 0.5),
}
_MIN_NODES = {Modality.SAME: 100, Modality.DIFFERENT: 400}  # fewer can score highly by luck
_BLEND_VOXELS = 1.3
_MIN_FAR, _MAX_RIVALS = 3, 16  # wrong places that the best is compared with
_SMALL_OVERLAP = 0.6  # a corner of a part fits somewhere by luck far more often than all of it
_QUICK_SAMPLES = 16_000
_QUICK_LEAD = 1.5  # with less, the evidence is not worth gathering early
_CLOSE = 0.7  # of the leader's strength


class RigidRefiner:
    """The `Refiner` that `global_search` uses for a part that does not bend."""

    either_hand = False

    def __init__(self, problem: RegistrationProblem, modality: Modality) -> None:
        self.problem, self.modality, self.limits = problem, modality, THRESHOLDS[modality]
        self.preferred = modality is Modality.DIFFERENT  # it assumes less
        flat = problem.full.grid.is_flat
        self.stages = (_PICTURE_STAGES if flat else _VOLUME_STAGES)[modality]
        self.candidates = self.stages[0].candidates, self.stages[1].candidates
        self._generators = generators(NO_STRAINS, problem.shape.radius_mm, planar=flat)

    def scale_mm(self, share: float) -> float:
        """A share of the step. Fine detail is mostly noise until voxels are blended."""
        blend = _BLEND_VOXELS if self.modality is Modality.DIFFERENT else 1
        return max(self.problem.step_mm * share, blend * self.problem.voxel_mm)

    def narrow(self, poses: Floats, effort: float) -> Fits:
        """Take all the poses through the first stage, and the best of each through the next."""
        for stage, after in zip(self.stages, (*self.stages[1:], None), strict=True):
            fits = self.ranked(self._refine(poses, stage))
            if after:
                count = max(round(after.candidates * effort), 1)
                # A plain winner in a picture needs only its runner-up, to show that it stays ahead.
                few = self.problem.full.grid.is_flat and effort <= 1 and self._is_plain(fits)
                poses = self._kept(fits.poses, 2 if few else count)
        return fits

    def runners_up(self, poses: Floats, leader: Floats, effort: float) -> Fits:
        """Narrow down only the poses that come near the leader's strength in each early stage."""
        for stage, after in pairwise(self.stages):
            fits = self._refine(np.concatenate([leader, poses]), stage)
            bar, own = np.split(strengths(fits), [len(leader)])
            close = self.ranked(
                fits.take(len(leader) + np.flatnonzero(own >= _CLOSE * bar.max(initial=0)))
            )
            if not len(poses := close.poses[: max(round(after.candidates * effort), 1)]):
                break
        return self.assess(poses, refine=True)

    def thorough(self, earlier: Mapping[Modality, Fits], poses: Floats, effort: float) -> Fits:
        pool = np.concatenate([*(fits.poses for fits in earlier.values()), poses])
        return self._restart_nearby(self.narrow(pool, effort))

    def assess(self, poses: Floats, *, refine: bool = False) -> Fits:
        """The scores on which the verdict rests."""
        last = self.stages[-1]
        return self._refine(poses, last._replace(rounds=2 * last.rounds if refine else 0))

    def is_clear(self, fits: Fits) -> bool:
        if not self._is_large_enough(fits):
            return False
        if self._is_plain(fits):
            return True
        # A low score within a modality may mean another contrast, which that measure misplaces.
        enough = self.limits.good / (2 if self.modality is Modality.DIFFERENT else 1)
        promising = best_score(fits) >= enough and lead(fits) >= _QUICK_LEAD
        if not promising or self.problem.bounds.limit_anything:
            return False
        return self.evidence(fits, thorough=False).reaches(OVERWHELMING)

    def judge(self, fits: Fits) -> Outcome[Fits]:
        if not self._is_large_enough(fits) or best_score(fits) < self.limits.least:
            return Outcome(fits, self.modality, "not_found")
        places, chance = fits.take(np.arange(len(fits.poses))[: 1 + _MAX_RIVALS]), 0.0
        if self._has_few_rivals(fits):
            decoys = self._decoys(fits.poses[0])
            if best_score(fits) >= self.limits.sure:  # a twin that the bounds rule out is no rival
                decoys = decoys.take(np.flatnonzero(decoys.scores < self.limits.sure))
            places, chance = Fits.joined([places, decoys]), strengths(decoys).max(initial=0)
        needed = OVERWHELMING if fits.overlaps[0] < _SMALL_OVERLAP else ENOUGH[self.modality]
        proven = self._is_plain(fits) or self.evidence(places).reaches(needed)
        judged = verdict.judge(fits, self.limits, proven=proven, chance=chance)
        return Outcome(fits, self.modality, judged)

    def evidence(self, fits: Fits, *, thorough: bool = True) -> Evidence:
        """That for the first place. A thorough test takes more samples."""
        last = self.stages[-1]
        samples = 2 * last.samples if thorough else min(last.samples, _QUICK_SAMPLES)
        return Evidence.of(self.problem, fits, self.modality, self.scale_mm(last.scale), samples)

    def with_rivals(self, fits: Fits) -> Fits:
        """Add the best place moved the way that matters least: along a stripe, round a ring."""
        if not len(fits.poses):
            return fits
        free, shape = len(self._generators), self.problem.shape
        easiest = np.linalg.eigh(fits.information[0, :free, :free])[1][:, 0]
        # A turn about one axis moves a solid part less than its radius would suggest.
        change = (self._generators.T @ easiest).T
        moved = shape.distances_mm(change[None], np.zeros((4, 4)))[0]
        reach_mm = 1.2 * self.problem.step_mm / max(moved, 0.1)
        slides = self._motions(np.array([easiest, -easiest]), reach_mm)
        return self.ranked(fits, self.assess(fits.poses[0] @ slides))

    def around(self, poses: Floats, reach_mm: float) -> Floats:
        """Each pose shifted along and turned about each axis, both ways."""
        axes = np.eye(len(self._generators))
        return (poses[:, None] @ self._motions(np.vstack([axes, -axes]), reach_mm)).reshape(
            -1, 4, 4
        )

    def _refine(self, poses: Floats, stage: Stage) -> Fits:
        return self.problem.refine(
            poses, self.scale_mm(stage.scale), stage.samples, stage.rounds, self.modality
        )

    def _kept(self, poses: Floats, count: int) -> Floats:
        """The first poses, and the first wrong places if those are all the leader's flanks."""
        if len(poses) <= count:
            return poses
        far = np.flatnonzero(are_far(self.problem, poses, poses[0]))[: (count + 1) // 2]
        return np.concatenate([poses[:count], poses[far[far >= count]]])

    def _restart_nearby(self, fits: Fits) -> Fits:
        """Restart the leading places from all round: a weak match has local maxima nearby."""
        for leaders, reach in ((2, 1 / 2), (1, 1 / 4)):
            starts = self.around(fits.poses[:leaders], reach * self.problem.step_mm)
            fits = self.ranked(fits, self.assess(starts, refine=True))
        return fits

    def _is_large_enough(self, fits: Fits) -> bool:
        nodes = self.problem.part.at(self.scale_mm(self.stages[-1].scale)).known_count
        return bool(len(fits.poses) and nodes * fits.overlaps[0] >= _MIN_NODES[self.modality])

    def _is_plain(self, fits: Fits) -> bool:
        """Whether the best place is a match in itself, and no other comes near it."""
        return best_score(fits) >= self.limits.sure and lead(fits) >= self.limits.clear_lead

    def _has_few_rivals(self, fits: Fits) -> bool:
        far = are_far(self.problem, fits.poses[1:], fits.poses[0])
        return self.problem.bounds.limit_anything or int(far.sum()) < _MIN_FAR

    def _decoys(self, pose: Floats) -> Fits:
        """Wrong places where the search left few: the part wrongly turned there, and refined."""
        problem, flat = self.problem, self.problem.full.grid.is_flat
        turns = even_rotations(0.2 if flat else 1.3, math.pi, planar=flat)
        starts = np.repeat(pose[None], len(turns), axis=0)
        starts[:, :3, :3] = turns @ starts[:, :3, :3]
        refined = self.assess(starts, refine=True)
        order = np.argsort(-strengths(refined))
        return refined.take(order[are_far(problem, refined.poses[order], pose)][: verdict.RIVALS])

    def _motions(self, directions: Floats, reach_mm: float) -> Floats:
        """Rigid motions along unit rows in the order of `Fits.information`."""
        motions = np.empty((len(directions), 4, 4))
        for direction, motion in zip(directions, motions, strict=True):
            exponential(self._generators, direction, reach_mm, motion)
        return motions

    def allows(self, poses: Floats) -> Bools:
        """Which poses are within the bounds, to the precision of the last stage."""
        problem = self.problem
        return problem.bounds.allow(poses, problem.scale_mm(0.25), problem.shape.radius_mm)

    def ranked(self, *groups: Fits) -> Fits:
        """The allowed places, strongest first, without those within a step of a stronger one."""
        problem, fits = self.problem, Fits.joined(groups)
        order = np.argsort(-strengths(fits), kind="stable")
        order = order[(self.allows(fits.poses) & (fits.overlaps >= MIN_OVERLAP))[order]]
        return fits.take(
            order[problem.shape.distinct(fits.poses[order], problem.step_mm, len(order))]
        )
