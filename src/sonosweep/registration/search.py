"""The global search: scan every rotation and shift, then refine fewer candidates on finer scales."""

import math
from typing import NamedTuple

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.geometry import pose_from_twist
from sonosweep.registration import patterns
from sonosweep.registration.poses import even_rotations
from sonosweep.registration.scan import scan
from sonosweep.registration.scene import MIN_OVERLAP, Scene
from sonosweep.registration.similarity import Fits
from sonosweep.registration.verdict import is_clear, judge, strengths

MAX_PLACES = 4_000_000  # shifts of one scan
JUDGED_AT = 0.25  # of the scene's step
_THOROUGH = 4  # times as many candidates in the second search
_FINER_SCAN, _FINER_WORK = 1.3, 2e8  # it also scans finer, if places times rotations stay this few
_PLACES_PER_EFFORT = 40_000


class Stage(NamedTuple):
    """Refine the best few candidates, at a share of the scene's step."""

    candidates: int
    scale: float
    samples: int
    rounds: int


# By whether the full image is flat, and whether the modality is the same.
_STAGES = {
    (True, True): (Stage(24, 0.5, 250, 5), Stage(8, 0.5, 700, 4), Stage(4, JUDGED_AT, 2000, 5)),
    (True, False): (Stage(20, 0.5, 700, 6), Stage(5, JUDGED_AT, 2500, 8)),
    (False, True): (Stage(100, 0.5, 400, 6), Stage(16, 0.5, 1500, 6), Stage(5, JUDGED_AT, 6000, 8)),
    (False, False): (
        Stage(40, 0.5, 1500, 8),
        Stage(12, JUDGED_AT, 4000, 8),
        Stage(5, JUDGED_AT, 12000, 10),
    ),
}


def search(scene: Scene, modalities: tuple[bool, ...]) -> tuple[Fits, bool]:
    """Return distinct places, strongest first, and whether they were judged as the same modality.

    `modalities` has True to try the measure for the same modality and False for different ones.
    A quick search answers if one place is clear. Otherwise a thorough one pools both cues.
    """
    if (places := _places(scene, scene.step_mm)) > MAX_PLACES:
        raise InputError(
            f"The part is too small for so large a full image: it has {places:,.0f} places to try, "
            f"and the limit is {MAX_PLACES:,}.",
            hint="Check both pixel sizes, crop or mask the full image, or give --max-shift.",
        )
    effort, results = math.ceil((places / _PLACES_PER_EFFORT) ** 0.5), {}
    for same in modalities:
        starts = candidates(scene, scene.step_mm, effort, by_direction=not same)
        results[same] = _narrow(scene, starts, effort, same)
        if is_clear(results[same], same):
            return results[same], same

    effort, step_mm = effort * _THOROUGH, scene.scale_mm(1 / _FINER_SCAN)
    if _places(scene, step_mm) * len(_turns(scene, step_mm)) > _FINER_WORK:
        step_mm = scene.step_mm
    pool = [fits.poses for fits in results.values()]
    pool += [
        candidates(scene, step_mm, effort, by_direction=cue, detail=2) for cue in (True, False)
    ]
    for same in modalities:
        results[same] = _shaken(scene, _narrow(scene, np.concatenate(pool), effort, same), same)
        if is_clear(results[same], same):
            return results[same], same
    ranks = ("not_found", "ambiguous", "found")
    same = max(sorted(results), key=lambda same: ranks.index(judge(results[same], same)))
    return results[same], same


def candidates(
    scene: Scene, step_mm: float, effort: int, *, by_direction: bool, detail: int = 1
) -> Floats:
    """Distinct rough poses from one scan, best first. `detail` multiplies the probe's points."""
    flat, radius_mm = scene.full.grid.is_flat, scene.shape.radius_mm
    cue = patterns.by_direction if by_direction else patterns.by_brightness
    scale_mm = max(step_mm / (4 if by_direction else 2), scene.voxel_mm)
    size = detail * (192 if flat or scene.is_solid else 96)  # a slice has the most rotations
    probe, pattern = cue(scene.part.at(scale_mm), scene.full.at(scale_mm), step_mm, size)
    count = effort * _STAGES[flat, not by_direction][0].candidates
    poses = scan(probe, pattern, _turns(scene, step_mm), scene.bounds, radius_mm, 10 * count)
    poses = poses[scene.bounds.allow(poses, 1.5 * step_mm, radius_mm)]
    return poses[scene.shape.distinct(poses, 1.5 * step_mm, count)]


def assess(scene: Scene, poses: Floats, same: bool, *, refine: bool = False) -> Fits:
    """The scores on which the verdict rests."""
    last = _STAGES[scene.full.grid.is_flat, same][-1]
    rounds = 2 * last.rounds if refine else 0
    return scene.refine(poses, scene.scale_mm(last.scale), last.samples, rounds, same)


def polish(scene: Scene, pose: Floats, score: float, same: bool) -> Floats:
    """Refine down to single voxels, or to the finest scale on which the images still agree."""
    scale_mm = scene.scale_mm(JUDGED_AT)
    samples = 2 * _STAGES[scene.full.grid.is_flat, same][-1].samples
    while scale_mm > scene.voxel_mm:
        scale_mm = scale_mm / 3 if scale_mm > 5 * scene.voxel_mm else scene.voxel_mm
        fits = scene.refine(pose[None], scale_mm, samples, 8, same)
        if fits.scores[0] < score / 3:
            break
        pose = fits.poses[0]
    return pose


def _places(scene: Scene, step_mm: float) -> float:
    full = scene.full.grid
    return float(np.maximum(full.size * full.spacing_mm / step_mm, 1).prod())


def _turns(scene: Scene, step_mm: float) -> Floats:
    flat = scene.full.grid.is_flat
    spacing_rad = (1.0 if flat else 1.5) * step_mm / scene.shape.radius_mm
    return even_rotations(spacing_rad, scene.bounds.angle_rad, planar=flat)


def _narrow(scene: Scene, poses: Floats, effort: int, same: bool) -> Fits:
    """Take all the poses through the first stage, and the best of each stage through the next."""
    first, *later = _STAGES[scene.full.grid.is_flat, same]
    for stage in (first._replace(candidates=len(poses)), *later):
        best = poses[: stage.candidates * effort]
        fits = scene.refine(best, scene.scale_mm(stage.scale), stage.samples, stage.rounds, same)
        fits = _ranked(scene, fits)
        poses = fits.poses
    return _with_slides(scene, fits, same)


def _shaken(scene: Scene, fits: Fits, same: bool) -> Fits:
    """Restart the leading places from all round them: a weak match has false summits nearby."""
    nudges = np.vstack([np.eye(6), -np.eye(6)]) * scene.step_mm / 2
    nudges = nudges[np.tile(np.arange(6) < (3 if scene.full.grid.is_flat else 6), 2)]
    starts = (fits.poses[:3, None] @ _motions(scene, nudges)).reshape(-1, 4, 4)
    fits = _ranked(scene, Fits.joined([fits, assess(scene, starts, same, refine=True)]))
    return _with_slides(scene, fits, same)


def _with_slides(scene: Scene, fits: Fits, same: bool) -> Fits:
    """Add the best place moved the way that matters least, as along a stripe or round a ring."""
    if not len(fits.poses):
        return fits
    free = 3 if scene.full.grid.is_flat else 6
    easiest = np.zeros((1, 6))
    easiest[0, :free] = np.linalg.eigh(fits.stiffness[0, :free, :free])[1][:, 0]
    moved_mm = scene.shape.distances_mm(_motions(scene, easiest * scene.step_mm), np.eye(4))
    length_mm = 1.2 * scene.step_mm**2 / max(moved_mm[0], 0.1 * scene.step_mm)
    slides = fits.poses[0] @ _motions(scene, easiest * [[length_mm], [-length_mm]])
    return _ranked(scene, Fits.joined([fits, assess(scene, slides, same)]))


def _motions(scene: Scene, steps_mm: Floats) -> Floats:
    """Rigid motions from rows in the order and units of `Fits.stiffness`."""
    turns = steps_mm[:, [4, 5, 2]] / scene.shape.radius_mm
    return pose_from_twist(np.hstack([turns, steps_mm[:, [0, 1, 3]]]))


def _ranked(scene: Scene, fits: Fits) -> Fits:
    """The allowed places, strongest first, without those within a step of a stronger one."""
    allowed = scene.bounds.allow(fits.poses, scene.scale_mm(JUDGED_AT), scene.shape.radius_mm)
    order = np.argsort(-strengths(fits), kind="stable")
    order = order[(allowed & (fits.overlaps >= MIN_OVERLAP))[order]]
    return fits.take(order[scene.shape.distinct(fits.poses[order], scene.step_mm, len(order))])
