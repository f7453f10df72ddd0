"""The winner's last refinement, and the test of whether a stretch would fit it clearly better."""

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.registration.motion import MAX_STRETCH, Motion, nearest, stretches
from sonosweep.registration.search.refine import RigidRefiner
from sonosweep.registration.similarity import Fits
from sonosweep.registration.verdict import is_stronger, lead, strengths

_ROUNDS = 8
_NUDGES = (0.6, 0.4, 0.25)  # steps: how far each round of restarts lies from the mean
_NEARLY = 0.1  # a maximum that is weaker by this share weighs 1 / e
_HARMLESS_VOXELS = 1.0  # RMS; the corners of a box are then under 2 voxels off
# The gain in strength that is clear. A weak match gains more, from noise and tissue that moved.
_GOOD_GAIN, _WEAK_GAIN = 1.15, 1.4
_TRIED_SIZES = np.array([np.diag([size, size, size, 1]) for size in (0.8, 0.9, 1.11, 1.25)])


def polish(refiner: RigidRefiner, fits: Fits) -> tuple[Floats, bool]:
    """The first place's final pose, and whether a stretch could still improve on it clearly.

    A weak match has many local maxima that are nearly equal, and which is highest is luck. Their
    weighted mean is steadier.
    """
    best, scale_mm = _descend(refiner, fits)
    if fits.scores[0] >= refiner.limits.good:
        flawless = best._replace(scores=np.ones(1))
        return best.poses[0], is_stronger(flawless, best, _GOOD_GAIN)
    problem, samples, pose = refiner.problem, 2 * refiner.stages[-1].samples, best.poses
    for nudge in _NUDGES:
        starts = np.concatenate([pose, refiner.around(pose, nudge * problem.step_mm)])
        maxima = problem.refine(starts, scale_mm, samples, _ROUNDS, refiner.modality)
        weights = np.exp((strengths(maxima) / (strengths(maxima).max() + 1e-9) - 1) / _NEARLY)
        pose = nearest(problem.motion, np.average(maxima.poses, 0, weights)[None])
    return pose[0], True


def _descend(refiner: RigidRefiner, fits: Fits, motion: Motion | None = None) -> tuple[Fits, float]:
    """Refine the first place down to single voxels, or as far as the images still agree.

    The scale that was reached is returned too.
    """
    problem, last = refiner.problem, refiner.stages[-1]
    best, scale_mm = fits.take(np.arange(1)), refiner.scale_mm(last.scale)
    # Single voxels of a weak match are mostly noise.
    finest_mm = problem.voxel_mm if fits.scores[0] >= refiner.limits.good else refiner.scale_mm(0)
    while scale_mm > finest_mm:
        finer_mm = scale_mm / 3 if scale_mm > 5 * finest_mm else finest_mm
        finer = problem.refine(
            best.poses, finer_mm, 2 * last.samples, _ROUNDS, refiner.modality, motion
        )
        if finer.scores[0] < fits.scores[0] / 3:
            break
        best, scale_mm = finer, finer_mm
    return best, scale_mm


def better_stretch(refiner: RigidRefiner, fits: Fits, *, found: bool) -> Floats | None:
    """The principal stretches with which the first place fits clearly better, if there are any.

    A place that was not `found` must become a good match, or any stretch would be blamed.
    """
    problem, last, modality = refiner.problem, refiner.stages[-1], refiner.modality
    if problem.motion == "affine":
        return None
    pose, harmless_mm = fits.poses[0], _HARMLESS_VOXELS * problem.voxel_mm
    scale_mm = refiner.scale_mm(last.scale)
    starts, first = pose[None], refiner.stages[0]
    if fits.scores[0] < refiner.limits.sure:  # one end of a much stretched part may have matched
        coarse_mm = refiner.scale_mm(first.scale)
        tried = pose @ _TRIED_SIZES
        sized = problem.refine(tried, coarse_mm, first.samples, 2 * _ROUNDS, modality, "similarity")
        starts = np.array([pose, sized.poses[strengths(sized).argmax()]])
        if lead(fits) < refiner.limits.clear_lead:
            starts = np.concatenate([pose[None], sized.poses, tried])
    free = problem.refine(starts, scale_mm, last.samples, 3 * _ROUNDS, modality, "affine")
    sensible = np.abs(np.log(stretches(free.poses))).max(axis=1) < np.log(MAX_STRETCH)
    free = free.take((strengths(free) * sensible).argmax(0, keepdims=True))
    good = free.scores[0] >= refiner.limits.good
    if problem.shape.distances_mm(free.poses, pose)[0] < harmless_mm:
        return None
    if not found and not good:
        return None
    free, scale_mm = _descend(refiner, free, "affine")
    own = problem.refine(pose[None], scale_mm, 2 * last.samples, _ROUNDS, modality)
    free = problem.refine(free.poses, scale_mm, 2 * last.samples, _ROUNDS, modality, "affine")
    if (
        problem.shape.distances_mm(free.poses, own.poses[0])[0] < harmless_mm
        or strengths(free)[0] < (_GOOD_GAIN if good else _WEAK_GAIN) * strengths(own)[0]
    ):
        return None
    return np.asarray(np.linalg.svd(free.poses[0, :3, :3] @ problem.axes.T, compute_uv=False))
