"""The global search: a quick attempt with each measure, then a thorough one if none is clear.

It proposes rigid poses and decides how long to go on. A `Refiner` turns the poses into ranked
places: rigid ones for `locate`, and bent ones for a sweep in a reference.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.registration.evidence import LEAST_LEAD
from sonosweep.registration.modality import Modality
from sonosweep.registration.result import Verdict
from sonosweep.registration.search import features
from sonosweep.registration.search.exhaustive import ExhaustiveSearch
from sonosweep.registration.search.problem import RegistrationProblem
from sonosweep.registration.search.rotations import even_rotations
from sonosweep.registration.verdict import (
    RIVALS,
    Ranking,
    Thresholds,
    best_score,
    is_mirrored,
    is_stronger,
)

MAX_SHIFTS = 4_000_000  # of one scan; callers refuse a problem with more
_SHIFTS_PER_EFFORT = 60_000  # the number of candidates grows with the root of the shifts beyond
_THOROUGH = 4  # times as many candidates in the thorough attempt
_FINER_SCAN, _FINER_WORK = 1.3, 6e8  # it also scans finer, up to this many shifts times rotations
# Falling between the scan's rotations and shifts lowers a peak to about this share of its twin's.
_TWIN_PEAK, _TWIN_RESERVE = 0.7, 5
_NO_POSES = np.empty((0, 4, 4))
_MIRROR = np.diag([-1.0, 1.0, 1.0])
_MIRROR_PEAK = 0.85  # a mirrored scan that peaks below this share of the plain one is not refined
FLAWLESS = 0.9  # this score leaves too little unexplained for a mirror image to do clearly better

R = TypeVar("R", bound=Ranking)


@dataclass(frozen=True)
class Outcome(Generic[R]):
    """The places by one measure, and the verdict. `mirrored`: the mirror image fits better."""

    fits: R
    modality: Modality
    verdict: Verdict
    mirrored: bool = False


class Refiner(Protocol[R]):
    """Turns rough poses into ranked places, by the measure for one modality.

    `candidates` counts the poses that enter its first two stages, for each unit of effort. With
    `either_hand` it is also given mirror images, and judges them itself. A `preferred` refiner
    gives the answer when two are equally firm.
    """

    problem: RegistrationProblem
    modality: Modality
    limits: Thresholds
    candidates: tuple[int, int]
    either_hand: bool
    preferred: bool

    def narrow(self, poses: Floats, effort: float) -> R:
        """Refine the poses on finer and finer scales, and drop the weaker on the way."""

    def runners_up(self, poses: Floats, leader: Floats, effort: float) -> R:
        """Narrow down only those poses that come near the leader."""

    def thorough(self, earlier: Mapping[Modality, R], poses: Floats, effort: float) -> R:
        """Narrow down the poses and the places of every measure, and restart the leaders."""

    def with_rivals(self, fits: R) -> R:
        """Add the likeliest rivals of the best place."""

    def ranked(self, *groups: R) -> R:
        """The distinct places among these, strongest first."""

    def is_clear(self, fits: R) -> bool:
        """Whether the best place is found, with no need for further search."""

    def judge(self, fits: R) -> Outcome[R]:
        """The verdict when nothing is left to try."""

    def assess(self, poses: Floats) -> R:
        """These poses as places."""


class Proposer:
    """Rough poses from the cue that suits a modality. `detail` multiplies the template's points."""

    def __init__(
        self,
        problem: RegistrationProblem,
        modality: Modality,
        detail: int = 1,
        step_mm: float | None = None,
    ) -> None:
        step_mm, same = step_mm or problem.step_mm, modality is Modality.SAME
        self.problem, self.step_mm, self.turns = problem, step_mm, _turns(problem, step_mm)
        cue = features.by_brightness if same else features.by_direction
        scale_mm = max(step_mm / (2 if same else 4), problem.voxel_mm)
        images = problem.part.at(scale_mm), problem.full.at(scale_mm)
        # A thin part has the most rotations, and so gets the fewest points.
        template, pattern = cue(*images, step_mm, detail * (96 if problem.is_thin else 192))
        self._scan = ExhaustiveSearch(template, pattern, problem.bounds, problem.shape.radius_mm)

    def propose(self, count: int, turns: Floats) -> tuple[Floats, Ints]:
        """Up to `count` distinct poses with these rotations, and their peaks, best first."""
        problem, apart_mm = self.problem, 1.5 * self.step_mm
        poses, peaks = self._scan.best(turns, 8 * count)
        allowed = np.flatnonzero(problem.bounds.allow(poses, apart_mm, problem.shape.radius_mm))
        chosen = allowed[problem.shape.distinct(poses[allowed], apart_mm, count)]
        return poses[chosen], peaks[chosen]

    def starts(self, count: int, either_hand: bool) -> tuple[Floats, Ints]:
        """Propose among all rotations, and with `either_hand` among their reflections too."""
        return self.propose(count, np.vstack([self.turns, -self.turns][: 1 + either_hand]))


def global_search(
    refiners: Sequence[Refiner[R]],
    fallbacks: Sequence[Callable[[Modality], R]] = (),
    seeds: Floats = _NO_POSES,
) -> Outcome[R]:
    """Find the part with refiners of one problem, one for each modality to be tried.

    `fallbacks` are further sources of places, which are tried in turn before the thorough attempt.
    `seeds` are poses that are refined whatever the scan says of them.
    """
    last = refiners[-1]
    problem, effort = last.problem, search_effort(last.problem, last.either_hand)
    best: dict[Modality, R] = {}
    for fallback in (None, *fallbacks):
        for refiner in refiners:
            modality = refiner.modality
            if fallback is None:
                proposer = Proposer(problem, modality)
                fits, peaks = _quick(proposer, refiner, effort, seeds)
            else:
                fits = refiner.ranked(best[modality], fallback(modality))
            best[modality] = fits = refiner.with_rivals(fits)
            if refiner.is_clear(fits):
                outcome = Outcome(fits, modality, "found")
                return _unless_mirrored(outcome, refiner, proposer, peaks, effort)

    effort, step_mm = effort * _THOROUGH, problem.scale_mm(1 / _FINER_SCAN)
    if problem.shifts(step_mm) * len(_turns(problem, step_mm)) > _FINER_WORK:
        step_mm = problem.step_mm
    pool = seeds
    for cue in Modality:
        proposer = Proposer(problem, cue, 2, step_mm)
        starts, peaks = proposer.starts(round(effort * last.candidates[0]), last.either_hand)
        pool = np.concatenate([pool, starts])
    judged = [
        (each.judge(each.with_rivals(each.thorough(best, pool, effort))), each) for each in refiners
    ]
    return _unless_mirrored(*agreed(judged), proposer, peaks, effort)


def search_effort(problem: RegistrationProblem, either_hand: bool) -> float:
    """The factor on the number of candidates."""
    shifts = problem.shifts(problem.step_mm)
    return (
        max(math.sqrt(shifts / _SHIFTS_PER_EFFORT), 1)
        * (1 + either_hand)
        * math.sqrt(len(problem.sizes))
    )


def _quick(proposer: Proposer, refiner: Refiner[R], effort: float, seeds: Floats) -> tuple[R, Ints]:
    """Refine the highest peaks, and then all others high enough to be the winner's twin."""
    count = round(effort * refiner.candidates[0])
    starts, peaks = proposer.starts(_TWIN_RESERVE * count, refiner.either_hand)
    problem = proposer.problem
    if problem.full.grid.is_flat and problem.bounds.angle_rad < math.pi / 2:
        count //= 2  # few rotations leave few false peaks
    fits = refiner.narrow(np.concatenate([seeds, starts[:count]]), effort)
    if len(starts) and refiner.is_clear(fits):
        winner = problem.shape.distances_mm(starts[:count], fits.poses[0]).argmin()
        if len(others := starts[count:][peaks[count:] > _TWIN_PEAK * peaks[winner]]):
            fits = refiner.ranked(fits, refiner.runners_up(others, fits.poses[:1], effort / 2))
        if problem.is_thin:
            fits = _with_copies(proposer, refiner, fits)  # the scan misses a slice most easily
    return fits, peaks


def _with_copies(proposer: Proposer, refiner: Refiner[R], fits: R) -> R:
    """Scan again at the best place's rotation: a lucky hit may be one of many repeats."""
    starts, _ = proposer.propose(1 + RIVALS, fits.poses[:1, :3, :3])
    return refiner.ranked(fits, refiner.runners_up(starts, fits.poses[:1], 0.5))


def agreed(judged: list[tuple[Outcome[R], Refiner[R]]]) -> tuple[Outcome[R], Refiner[R]]:
    """The firmest outcome, unless two measures each find a different place."""
    rank = ("not_found", "ambiguous", "found").index
    best, refiner = max(judged, key=lambda j: (j[0].mirrored, rank(j[0].verdict), j[1].preferred))
    found = np.array([outcome.fits.poses[0] for outcome, _ in judged if outcome.verdict == "found"])
    problem = refiner.problem
    if len(found) == 2 and problem.shape.distances_mm(found[:1], found[1])[0] > problem.step_mm:
        best = replace(best, fits=refiner.assess(found[::-1]), verdict="ambiguous")
    return best, refiner


def _unless_mirrored(
    outcome: Outcome[R], refiner: Refiner[R], proposer: Proposer, peaks: Ints, effort: float
) -> Outcome[R]:
    """A mirrored part fits the other side of a body well, and would be found there wrongly.

    The mirror image of a slice is the slice turned over, which the search has already tried.
    """
    fits, problem = outcome.fits, proposer.problem
    tried = refiner.either_hand or (problem.part.grid.is_flat and not problem.full.grid.is_flat)
    if tried or problem.bounds.angle_rad < math.pi or best_score(fits) >= FLAWLESS:
        return outcome
    count = round(effort * refiner.candidates[1])
    starts, mirrored_peaks = proposer.propose(count, proposer.turns @ _MIRROR)
    if mirrored_peaks.max(initial=0) > _MIRROR_PEAK * peaks.max(initial=0):
        mirrored = refiner.runners_up(starts, fits.poses[:1], effort / 2)
        if is_mirrored(mirrored, fits, refiner.limits, outcome.verdict):
            return replace(outcome, verdict="not_found", mirrored=True)
        # A mirror image is one more wrong place, which a weak match must beat like the others.
        weak = outcome.verdict == "found" and best_score(fits) < refiner.limits.sure
        if weak and not is_stronger(fits, mirrored, LEAST_LEAD):
            return replace(outcome, verdict="not_found")
    return outcome


def _turns(problem: RegistrationProblem, step_mm: float) -> Floats:
    """The rotations to scan, at each size that the part may have."""
    flat = problem.full.grid.is_flat
    spacing_rad = (1.0 if flat else 1.5) * step_mm / problem.shape.radius_mm
    turns = even_rotations(spacing_rad, problem.bounds.angle_rad, planar=flat)
    return np.multiply.outer(problem.sizes, turns).reshape(-1, 3, 3)
