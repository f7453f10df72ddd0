"""From a search to what is reported: the polished place, the verdict and its cause."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.findings import Finding
from sonosweep.core.geometry import invert
from sonosweep.registration import causes
from sonosweep.registration.evidence import are_far
from sonosweep.registration.modality import Modality, ModalityChoice
from sonosweep.registration.result import Generation, Verdict
from sonosweep.registration.search.global_search import FLAWLESS, global_search
from sonosweep.registration.search.polish import better_stretch, polish
from sonosweep.registration.search.problem import RegistrationProblem
from sonosweep.registration.search.random import RandomSearch, random_search, suitable_similarity
from sonosweep.registration.search.refine import RigidRefiner
from sonosweep.registration.similarity import Fits
from sonosweep.registration.verdict import RIVALS, is_stronger

_TWINS, _CROWD_LEAD = 2, 1.3  # so many places may equal the one at a start, but no more
_WHOLE = 0.9  # a smaller overlap is worth a finding


@dataclass(frozen=True, eq=False)
class Answer:
    """Places, the first of which is the answer, and what is said of it."""

    refiner: RigidRefiner
    fits: Fits
    verdict: Verdict
    findings: tuple[Finding, ...]


def search(
    problem: RegistrationProblem, modality: ModalityChoice, *, from_header: bool = False
) -> Answer:
    """Search, judge and polish. With `from_header`, the part's present pose is a candidate."""
    refiners = {m: RigidRefiner(problem, m) for m in Modality if modality in ("auto", m)}
    present = invert(problem.centred_from_part)[None]
    outcome = global_search(list(refiners.values()), seeds=present[: int(from_header)])
    fits, refiner = outcome.fits, refiners[outcome.modality]

    def refusal(cause: Finding) -> Answer:
        places = fits if len(fits.poses) else refiner.assess(present)
        return Answer(refiner, places, "not_found", (cause,))

    if outcome.mirrored:
        return refusal(causes.MIRRORED)
    found, pose, improvable = outcome.verdict == "found", present[0], len(fits.poses) > 0
    if outcome.verdict != "not_found":
        pose, improvable = polish(refiner, fits)
    if improvable and (stretch := better_stretch(refiner, fits, found=found)) is not None:
        return refusal(causes.stretched(stretch))
    if outcome.verdict == "not_found":
        full = problem.full.grid
        full_radius_mm = np.linalg.norm(full.size * full.spacing_mm) / 12**0.5
        too_large = problem.shape.radius_mm > 1.2 * full_radius_mm
        return refusal(causes.TOO_LARGE if too_large else causes.NOT_FOUND)
    fits.poses[0] = pose
    if not found:
        return Answer(refiner, fits, "ambiguous", (causes.AMBIGUOUS,))
    if not refiner.allows(fits.poses[:1])[0]:  # it was a flank of a place beyond the bounds
        return refusal(causes.NOT_FOUND)
    findings = (causes.partial_overlap(fits.overlaps[0]),) if fits.overlaps[0] < _WHOLE else ()
    return Answer(refiner, fits, "found", findings)


def beside_the_rest(near: Answer, wide: RegistrationProblem, modality: ModalityChoice) -> Answer:
    """Judge the answer near a start by the rest of the image, which may hold at best a twin."""
    if near.verdict == "found" and near.fits.scores[0] >= FLAWLESS:
        return near
    far, problem = search(wide, modality), near.refiner.problem
    best, own = far.fits.poses[:1], near.fits.poses[:1]
    if near.verdict == "found" and not _leads_the_crowd(near, far):
        near = replace(near, verdict="not_found", findings=(causes.NOT_FOUND,))
    beside = problem.shape.distances_mm(best, own[0])[0] < problem.step_mm
    if beside or near.refiner.allows(best)[0]:
        return far if far.verdict == "found" else near
    if causes.MIRRORED in far.findings:
        return replace(near, verdict="not_found", findings=far.findings)
    # The measure that found a place is the one to ask whether another is better.
    judge = near.refiner if near.verdict == "found" else far.refiner
    anywhere = RigidRefiner(wide, judge.modality)
    if not is_stronger(anywhere.assess(best, refine=True), anywhere.assess(own)):
        return near
    if far.verdict != "found":
        return replace(near, verdict="not_found", findings=(causes.NOT_FOUND,))
    rival = RigidRefiner(wide, near.refiner.modality).assess(best)
    rows = np.arange(len(near.fits.poses))
    fits = Fits.joined([near.fits.take(rows[:1]), rival, near.fits.take(rows[1:])])
    return Answer(near.refiner, fits, "not_found", (causes.BETTER_ELSEWHERE,))


def _leads_the_crowd(near: Answer, far: Answer) -> bool:
    """Whether a weak match beats the wrong places of the whole image, which are luckier."""
    if near.fits.scores[0] >= near.refiner.limits.sure:
        return True
    wide, own = far.refiner.problem, near.fits.poses[0]
    others = far.fits.poses[are_far(wide, far.fits.poses, own)][:RIVALS]
    refiner = RigidRefiner(wide, near.refiner.modality)
    ranked = refiner.ranked(refiner.assess(others, refine=True))
    crowd = ranked.take(np.arange(len(ranked.poses))[_TWINS:])
    return is_stronger(near.fits.take(np.arange(1)), crowd, _CROWD_LEAD)


def by_random_search(
    answer: Answer, settings: RandomSearch
) -> tuple[Answer, tuple[Generation, ...]]:
    """The random search's pose, with the verdict of the default search if it is at that place."""
    refiner, fits, problem = answer.refiner, answer.fits, answer.refiner.problem
    similarity = suitable_similarity(problem, fits.poses[0], refiner.modality)
    pose, history = random_search(problem, settings, similarity)
    same_mm = max(2 * problem.voxel_mm, problem.step_mm / 4)
    near = problem.shape.distances_mm(fits.poses, pose) < same_mm
    if answer.verdict != "not_found" and not near[: 1 if answer.verdict == "found" else None].any():
        answer = replace(answer, verdict="not_found", findings=(causes.MISSED,))
    fits = Fits.joined([refiner.assess(pose[None]), fits.take(np.flatnonzero(~near))])
    return replace(answer, fits=fits), history
