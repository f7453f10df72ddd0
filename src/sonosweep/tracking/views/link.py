"""Whether two views show one anatomy in just one way, and how.

Any two scans of a body share layers, and so correlate somewhere. A place counts only if landmarks
along the sweep agree there too, and if it leads every other place that the search has found.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from sonosweep.core.threads import thread_map
from sonosweep.tracking.views.arrangement import FIXED, STRAIN, Arrangement
from sonosweep.tracking.views.comparison import Comparison
from sonosweep.tracking.views.crossing_search import crossing_starts, plausible_shapes
from sonosweep.tracking.views.parallel_search import parallel_starts
from sonosweep.tracking.views.stack import COARSE, MEDIUM
from sonosweep.tracking.views.view import FAN, LOG_LENGTH, View

_ANCHORS = (0.0, -0.25, 0.25)  # shares of the moving view, from its middle
_STARTS, _PARALLEL_STARTS, _EXTENDED, _FINALISTS = 14, 5, 4, 6
_TRIAL_SLABS = 8
_ELSEWHERE = 1 / 16  # of the picture's side
_MAX_STRAIN = 0.1
_SAME_SHAPE = 0.12, np.radians(30)  # in the length's logarithm and in the fan
# Set over what unrelated views reach in `python -m benchmarks.views`. A clip has more freedom.
_LEAST_SCORE, _LEAST_STILL_SCORE, _LEAST_LANDMARKS, _LEAD = 14.0, 9.0, 7.0, 1.25


class Failure(IntEnum):
    """Why two views are not tied. The higher says more."""

    UNLIKE = 1
    AMBIGUOUS = 2
    OTHER_SIZE = 3


@dataclass(frozen=True, eq=False)
class Place:
    arrangement: Arrangement
    seen: Comparison

    @property
    def merit(self) -> float:
        return self.seen.score + self.seen.landmark_score


def tie(fixed: View, moving: View, only_helps: bool) -> list[Arrangement] | Failure:
    """The one way in which the moving view lies in the fixed sweep, or why there is none."""
    failure = Failure.UNLIKE
    for found in places(fixed, moving):
        if not isinstance(verdict := judged(found, only_helps), Failure):
            return verdict
        failure = max(failure, verdict)
    return failure


def judged(found: list[Place], only_helps: bool) -> list[Arrangement] | Failure:
    """The best place, if it is clear.

    A view that `only_helps` may have close rivals, which follow the best, as long as they give the
    sweep nearly the same shape. A round nodule, for one, looks alike on either side of its middle.
    """
    is_still = any(each.arrangement.moving.is_still for each in found)
    if not found or found[0].seen.score < (_LEAST_STILL_SCORE if is_still else _LEAST_SCORE):
        return Failure.UNLIKE
    close = _close(found)
    shapes = np.array([each.numbers[FIXED][[LOG_LENGTH, FAN]] for each in close])
    agree = (abs(shapes - shapes[0]) < _SAME_SHAPE).all()
    harmless = only_helps and agree and all(each.is_crossing for each in close)
    if (len(close) > 1 and not harmless) or found[0].seen.landmark_score < _LEAST_LANDMARKS:
        return Failure.AMBIGUOUS
    return close if abs(close[0].numbers[STRAIN]) < _MAX_STRAIN else Failure.OTHER_SIZE


def places(fixed: View, moving: View) -> Iterator[list[Place]]:
    """The distinct places found so far, best first, after a search from each of a few slabs."""
    keys = moving.stack(COARSE, moving.shape[LOG_LENGTH]).keys
    found: list[Place] = []
    for index in dict.fromkeys(int(abs(moving.shares[keys] - at).argmin()) for at in _ANCHORS):
        starts = crossing_starts(fixed, moving, index, _STARTS)
        if not moving.is_still:
            slabs = _distinct(_refined(starts, COARSE, 6))[:_EXTENDED]
            starts = thread_map(_extended, [each.arrangement for each in slabs])
            starts += parallel_starts(fixed, moving, index, _PARALLEL_STARTS)
        best = _distinct(_refined(starts, COARSE, 10))[:_FINALISTS]
        found = _distinct([*found, *_refined([each.arrangement for each in best], MEDIUM, 6)])
        yield (found := settled(found))


def settled(found: list[Place]) -> list[Place]:
    """With close rivals refined to the end, since one is often the best place not yet reached."""
    if len(close := _close(found)) < 2:
        return found
    return _distinct([*_refined(close, MEDIUM, 30), *found[len(close) :]])


def _close(found: list[Place]) -> list[Arrangement]:
    return [each.arrangement for each in found if _LEAD * each.merit >= found[0].merit]


def _refined(starts: list[Arrangement], level: float, rounds: int) -> list[Place]:
    def refine(start: Arrangement) -> Place:
        found = start.refined(level, rounds)
        return Place(found, found.compared(level))

    return thread_map(refine, starts)


def _distinct(found: list[Place]) -> list[Place]:
    """Best first, without those that are a better one again."""
    kept: list[Place] = []
    for each in sorted(found, key=lambda each: -each.merit):
        limit_mm = _ELSEWHERE * each.arrangement.fixed.side_mm
        if all(one.arrangement.apart_mm(one.seen, each.arrangement) > limit_mm for one in kept):
            kept.append(each)
    return kept


def _extended(slab: Arrangement) -> Arrangement:
    """From the place of one slab to the shape and the direction of its whole sweep."""
    fixed, one = slab.stacks(COARSE)
    view, node = slab.moving, int(one.keys[0])
    moving = view.stack(COARSE, view.shape[LOG_LENGTH])
    fixed_poses, (pose,) = slab.poses(fixed.keys, one.keys)
    pose[:3, 1] /= np.linalg.norm(pose[:3, 1])  # without its strain
    best_score, best = -np.inf, (view.shape, pose)
    for shape in plausible_shapes(view):
        runs_mm = (view.shares[moving.keys] - view.shares[node]) * np.exp(shape[LOG_LENGTH])
        near = np.flatnonzero(abs(runs_mm) < slab.fixed.thumbnails.half_size_mm[0])
        if len(near) < 2:
            continue
        some = moving.select(slice(near[0], near[-1] + 1, len(near) // _TRIAL_SLABS + 1))
        poses = view.poses(shape, np.append(node, some.keys))
        from_node, apart_mm = (
            np.linalg.inv(poses[0]) @ poses[1:],
            np.ptp(runs_mm[near]) / len(some.keys),
        )
        for way in (pose, pose * [1, 1, -1, 1]):
            seen = Comparison.of(fixed, fixed_poses, some, way @ from_node)
            if (score := seen.correlation * np.sqrt(seen.samples * apart_mm)) > best_score:
                best_score, best = score, (shape, way)
    shapes = np.append(slab.numbers[FIXED], best[0])
    return Arrangement.of(slab.fixed, view, shapes, node, best[1], is_crossing=True)
