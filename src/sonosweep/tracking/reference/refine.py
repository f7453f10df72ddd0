"""The refiner of a sweep: each rigid place is bent to fit, and only then are places compared."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from sonosweep.core.arrays import Bools, Floats
from sonosweep.core.geometry import invert, pose_from_rotvec_translation, transform_points
from sonosweep.core.threads import thread_map
from sonosweep.registration import verdict
from sonosweep.registration.metrics.edges import Edges
from sonosweep.registration.modality import Modality
from sonosweep.registration.search.global_search import Outcome, Proposer, search_effort
from sonosweep.registration.search.refine import RigidRefiner
from sonosweep.registration.similarity import Fits, LocalSimilarity, values_at
from sonosweep.tracking.reference.fit import Candidate, Fitter, near
from sonosweep.tracking.reference.matches import Blocks, carried, nearest_frames
from sonosweep.tracking.reference.problem import SweepProblem, Variant
from sonosweep.volume.grid import mean_axes

# Bending raises the score of a wrong place too, so no lead suffices without the paired test.
# Each of the wins is a lead and a paired t that suffice together.
_WINS, _CLEAR_LEAD = ((1.6, 3.0), (1.4, 4.0), (1.2, 5.0)), 2.2
_THRESHOLDS = {
    Modality.SAME: verdict.Thresholds(0.15, 0.15, 0.8, _CLEAR_LEAD),
    Modality.DIFFERENT: verdict.Thresholds(0.05, 0.05, 0.5, _CLEAR_LEAD),
}
_SAMPLES = {Modality.SAME: (4000, 20_000), Modality.DIFFERENT: (8000, 40_000)}  # for each scale
_EDGE_SAMPLES = 12_000
_MIN_OVERLAP, _MIN_BLOCKS = 0.15, 16  # of a place, inside the reference
_MAX_STRETCH = 2.5
_MAX_LEADERS, _GAIN = 3, 1.03  # a leader is restarted anew if it is this much stronger
_KEPT = 2  # places of each hand that are bent after a rigid search
_COPIES = 3


@dataclass(frozen=True, eq=False)
class BentPlace:
    """A candidate and its fit, whose pose is the nearest rigid one; where each block then lies."""

    candidate: Candidate
    fit: Fits
    centres_mm: Floats
    inside: Bools

    @property
    def strength(self) -> float:
        return float(verdict.strengths(self.fit)[0])

    def is_like(self, other: "BentPlace", apart_mm: float) -> bool:
        """Whether two places agree on most of what lies in the reference."""
        distances = np.linalg.norm(self.centres_mm - other.centres_mm, axis=1)
        shared = min(self.fit.overlaps[0], other.fit.overlaps[0])
        close = np.mean(distances < apart_mm) > shared / 2
        return bool(close and self.candidate.mirrored == other.candidate.mirrored)


class BentFits:
    """Places, strongest first. The arrays describe those that are `allowed` to be the answer."""

    def __init__(self, places: list[BentPlace], mirror_settled: bool = False) -> None:
        self.places = places
        self.allowed = [each for each in places if not (mirror_settled and each.candidate.mirrored)]
        self.poses = np.reshape([each.fit.poses for each in self.allowed], (-1, 4, 4))
        self.scores = np.ravel([each.fit.scores for each in self.allowed])
        self.overlaps = np.ravel([each.fit.overlaps for each in self.allowed])


class SweepRefiner:
    """The `Refiner` that `global_search` uses for a sweep."""

    either_hand = True

    def __init__(self, sweep: SweepProblem, modality: Modality) -> None:
        self.sweep, self.problem, self.modality = sweep, sweep.as_tracked.problem, modality
        self.limits = _THRESHOLDS[modality]
        self.preferred = modality is Modality.SAME  # it leaves the smaller uncertainty
        self._rigid = RigidRefiner(self.problem, modality)
        self.candidates = self._rigid.candidates
        self._leaders: list[BentPlace] = []  # those whose twins and copies were tried
        self._challenged = BentFits([])  # the places after the last such trial
        self._blocks = []
        for scale_mm, count in zip(sweep.scales_mm, _SAMPLES[modality], strict=True):
            part = sweep.volume.at(scale_mm)
            samples = LocalSimilarity.of(part, scale_mm, modality).sample(part, count)
            self._blocks.append(Blocks.of(sweep.scan, sweep.scan.trajectory.poses, samples))

    def narrow(self, poses: Floats, effort: float) -> BentFits:
        return self.assess(self._rigid.narrow(poses, effort).poses)

    def runners_up(self, poses: Floats, leader: Floats, effort: float) -> BentFits:
        return self.assess(self._rigid.runners_up(poses, leader, effort).poses)

    def assess(self, poses: Floats) -> BentFits:
        return self._bend_best(poses, self.sweep.as_tracked)

    def places_of(self, variant: Variant) -> BentFits:
        """The whole sweep, bent from the best rigid places of a variant of it."""
        effort = search_effort(variant.problem, self.either_hand)
        count = round(effort * self.candidates[0])
        starts, _ = Proposer(variant.problem, self.modality, 2).starts(count, self.either_hand)
        rigid = RigidRefiner(variant.problem, self.modality).narrow(starts, effort)
        return self._bend_best(rigid.poses, variant)

    def thorough(
        self, earlier: Mapping[Modality, BentFits], poses: Floats, effort: float
    ) -> BentFits:
        others = [
            place.candidate
            for m in earlier
            if m is not self.modality
            for place in earlier[m].places[:_KEPT]
        ]
        fits = self.ranked(earlier[self.modality], self._bend(others), self.narrow(poses, effort))
        before = 0.0
        for _ in range(_MAX_LEADERS):
            if not fits.places or fits.places[0].strength < _GAIN * before:
                break
            before = fits.places[0].strength
            fits = self.ranked(fits, self._bend(self._nearby(fits.places[0].candidate)))
        return fits

    def with_rivals(self, fits: BentFits) -> BentFits:
        """Add the twins and copies of the leader, and of any that then takes its place."""
        for _ in range(_MAX_LEADERS):
            leader = next(iter(fits.places), None)
            if not leader or any(leader.is_like(old, self.sweep.step_mm) for old in self._leaders):
                break
            self._leaders.append(leader)
            rivals = [*self._twins(leader), *self._copies(leader.candidate)]
            fits = self._challenged = self.ranked(fits, self._bend(rivals))
        return fits

    def ranked(self, *groups: BentFits) -> BentFits:
        kept: list[BentPlace] = []
        for place in sorted((p for each in groups for p in each.places), key=lambda p: -p.strength):
            if not any(place.is_like(other, self.sweep.step_mm) for other in kept):
                kept.append(place)
        return BentFits(kept[: 2 * verdict.RIVALS], self.sweep.scan.trajectory.mirror_settled)

    def is_clear(self, fits: BentFits) -> bool:
        ahead = verdict.lead(fits) >= self.limits.clear_lead
        return ahead and self.judge(fits).verdict == "found"

    def judge(self, fits: BentFits) -> Outcome[BentFits]:
        """Where the mirror is settled, a mirror image is never the answer, but can veto it."""
        needed = [t for least, t in _WINS if verdict.lead(fits) >= least]
        proven = bool(needed) and self._paired_t(fits) >= min(needed)
        judged = verdict.judge(fits, self.limits, proven=proven)
        barred = BentFits([place for place in fits.places if place not in fits.allowed])
        mirrored = verdict.is_mirrored(barred, fits, self.limits, judged)
        return Outcome(fits, self.modality, "not_found" if mirrored else judged, mirrored)

    def rejudged(self, outcome: Outcome[BentFits]) -> Outcome[BentFits]:
        """This measure's verdict on another's best places, beside its own."""
        fits = self._bend(place.candidate for place in outcome.fits.places[:_KEPT])
        return self.judge(self.with_rivals(self.ranked(fits, self._challenged)))

    def _paired_t(self, fits: BentFits) -> float:
        sweep, scale_mm = self.sweep, self.sweep.scales_mm[-1]
        tracked, full = sweep.scan.trajectory.poses, sweep.reference.at(scale_mm)
        rivals = [place.candidate for place in fits.allowed[: 1 + verdict.RIVALS]]
        motions = [
            c.placement @ sweep.basis.poses(c.coefficients) @ invert(tracked) for c in rivals
        ]
        if len(motions) < 2:
            return 0.0
        edges = Edges.of(sweep.volume.at(scale_mm), scale_mm, _EDGE_SAMPLES)
        frames = nearest_frames(sweep.scan, tracked, edges.stencils_mm.mean(axis=0))
        moved = np.array(
            [[carried(m, frames, each) for each in edges.stencils_mm] for m in motions]
        )
        values = values_at(full, moved.reshape(-1, 3), np.eye(4)[None]).reshape(moved.shape[:3])
        return float(verdict.paired_t(edges.agreement(values)).min())

    def _bend_best(self, poses: Floats, variant: Variant) -> BentFits:
        placements = poses @ variant.problem.centred_from_part
        mirrored = np.linalg.det(placements) < 0
        best = [*placements[~mirrored][:_KEPT], *placements[mirrored][:_KEPT]]
        return self._bend([Candidate(each, variant.coefficients) for each in best], variant.frames)

    def _bend(self, candidates: Iterable[Candidate], frames: slice = slice(None)) -> BentFits:
        places = thread_map(lambda candidate: self._bent(candidate, frames), candidates)
        return self.ranked(BentFits([place for place in places if place]))

    def _bent(self, candidate: Candidate, frames: slice) -> BentPlace | None:
        """Fit the located frames, then ever more. None if it ends outside, or absurdly long."""
        sweep, basis, region = self.sweep, self.sweep.basis, self.sweep.scan.region
        count = len(basis.steps)
        first, last, _ = frames.indices(count)
        growth = (last - first) // 2 + 1
        for scale_mm, blocks in zip(sweep.scales_mm, self._blocks, strict=True):
            outline = transform_points(basis.poses(candidate.coefficients), region.points_mm[::10])
            cut = near(sweep.reference.at(scale_mm), candidate, outline, sweep.margin_mm)
            similarity = LocalSimilarity.of(cut, scale_mm, self.modality)
            fitter = Fitter(basis, blocks, similarity, basis.prior_sd())
            while last - first < count:
                candidate = fitter.refine(candidate, 3, slice(first, last))
                first, last = max(first - growth, 0), min(last + growth, count)
            candidate = fitter.refine(candidate, 6)
        tracked, centres = (
            transform_points(candidate.placement, blocks.means(blocks.points_mm(poses)))
            for poses in (sweep.scan.trajectory.poses, basis.poses(candidate.coefficients))
        )
        fit, inside = (
            fitter.score(candidate),
            np.isfinite(values_at(cut, centres, np.eye(4)[None]))[0],
        )
        plausible = (
            1 / _MAX_STRETCH
            < basis.stretch(candidate.coefficients, region.centre_mm)
            < _MAX_STRETCH
        )
        if not plausible or fit.overlaps[0] < _MIN_OVERLAP or inside.sum() < _MIN_BLOCKS:
            return None
        rigid = _rigid_fit(tracked[inside], centres[inside]) @ candidate.placement
        fit.poses[0] = rigid @ invert(self.problem.centred_from_part)
        return BentPlace(candidate, fit, centres, inside)

    def _nearby(self, candidate: Candidate) -> Iterator[Candidate]:
        """Starts all round a place, since a weak match has local maxima nearby."""
        basis, scan = self.sweep.basis, self.sweep.scan

        def points_mm(coefficients: Floats) -> Floats:
            poses = basis.poses(coefficients)[scan.trajectory.usable]
            return transform_points(poses, scan.region.points_mm[::40]).reshape(-1, 3)

        stretch = basis.stretch(candidate.coefficients, scan.region.centre_mm)
        for factor in (0.88, 1.0, 1.14):
            coefficients = basis.stretched(stretch * factor)
            motion = _rigid_fit(points_mm(coefficients), points_mm(candidate.coefficients))
            yield Candidate(candidate.placement @ motion, coefficients)
        for shift in np.vstack([np.eye(3), -np.eye(3)]) * self.sweep.step_mm / 2:
            motion = pose_from_rotvec_translation([0, 0, 0, *shift])
            yield replace(candidate, placement=motion @ candidate.placement)

    def _twins(self, place: BentPlace) -> Iterator[Candidate]:
        """A place flipped and turned about its middle, since organs are nearly symmetric."""
        candidate = place.candidate
        poses = self.sweep.basis.poses(candidate.coefficients)[self.sweep.scan.trajectory.usable]
        axes = candidate.placement[:3, :3] @ mean_axes(poses)
        middle_mm = place.centres_mm[place.inside].mean(axis=0)
        for signs in list(product((1, -1), repeat=3))[1:]:
            flip = np.eye(4)
            flip[:3, :3] = (axes * signs) @ axes.T
            flip[:3, 3] = middle_mm - flip[:3, :3] @ middle_mm
            yield replace(candidate, placement=flip @ candidate.placement)

    def _copies(self, candidate: Candidate) -> Iterator[Candidate]:
        """The best shifts of a place with its shape and rotation: it may be one of many repeats."""
        problem = self.sweep.rigid(self.sweep.bent(candidate.coefficients))
        proposer = Proposer(problem, self.modality, 3)
        for pose in proposer.propose(_COPIES, candidate.placement[None, :3, :3])[0]:
            yield replace(candidate, placement=pose @ problem.centred_from_part)


def _rigid_fit(source: Floats, target: Floats) -> Floats:
    """The rigid motion that lays some points best on others (Kabsch)."""
    start, end = source.mean(axis=0), target.mean(axis=0)
    turn = Rotation.align_vectors(target - end, source - start)[0]
    return pose_from_rotvec_translation([*turn.as_rotvec(), *(end - turn.apply(start))])
