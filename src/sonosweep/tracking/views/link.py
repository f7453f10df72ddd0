"""Whether two views show one anatomy in just one way, and how."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from sonosweep.core.threads import thread_map
from sonosweep.tracking.views.arrangement import FIXED, Arrangement
from sonosweep.tracking.views.comparison import Comparison
from sonosweep.tracking.views.crossing_search import crossing_starts, plausible_shapes
from sonosweep.tracking.views.parallel_search import parallel_starts
from sonosweep.tracking.views.stack import COARSE, MEDIUM
from sonosweep.tracking.views.view import LOG_LENGTH, View

_ANCHORS = (0.0, -0.25, 0.25)  # shares of the moving view, from its middle
_STARTS, _PARALLEL_STARTS, _EXTENDED, _FINALISTS = 14, 5, 4, 6
_TRIAL_SLABS = 8
_ELSEWHERE = 1 / 16  # of the picture's side


_LEAST_SCORE, _LEAD, _MARGIN = 9, 1.25, 2


class Failure(IntEnum):
    """Why two views are not tied. The higher says more."""

    UNLIKE = 1
    AMBIGUOUS = 2


@dataclass(frozen=True, eq=False)
class Tried:
    arrangement: Arrangement
    seen: Comparison


def tie(fixed: View, moving: View) -> Arrangement | Failure:
    """The one way in which the moving view lies in the fixed sweep, or why there is none."""
    for found in candidates(fixed, moving):
        scores = [each.seen.score for each in found] + [0, 0]
        if scores[0] > max(_LEAST_SCORE, _LEAD * scores[1], scores[1] + _MARGIN):
            return found[0].arrangement
    return Failure.AMBIGUOUS if scores[0] > _LEAST_SCORE else Failure.UNLIKE


def candidates(fixed: View, moving: View) -> Iterator[list[Tried]]:
    keys = moving.stack(COARSE, moving.shape[LOG_LENGTH]).keys
    found: list[Tried] = []
    for index in dict.fromkeys(int(abs(moving.shares[keys] - at).argmin()) for at in _ANCHORS):
        starts = crossing_starts(fixed, moving, index, _STARTS)
        if not moving.is_still:
            slabs = _distinct(_refined(starts, COARSE, 6))[:_EXTENDED]
            starts = [_extended(each.arrangement) for each in slabs]
            starts += parallel_starts(fixed, moving, index, _PARALLEL_STARTS)
        best = _distinct(_refined(starts, COARSE, 10))[:_FINALISTS]
        found = _distinct([*found, *_refined([each.arrangement for each in best], MEDIUM, 6)])
        yield found


def _refined(starts: list[Arrangement], level: float, rounds: int) -> list[Tried]:
    def refine(start: Arrangement) -> Tried:
        found = start.refined(level, rounds)
        return Tried(found, found.compared(level))

    return thread_map(refine, starts)


def _distinct(tried: list[Tried]) -> list[Tried]:
    """Best first, without those that are a better one again."""
    kept: list[Tried] = []
    for each in sorted(tried, key=lambda each: -each.seen.score):
        limit_mm = _ELSEWHERE * each.arrangement.fixed.side_mm
        if all(one.arrangement.apart_mm(one.seen, each.arrangement) > limit_mm for one in kept):
            kept.append(each)
    return kept


def _extended(slab: Arrangement) -> Arrangement:
    """From the place of one slab to the shape and the direction of its whole sweep."""
    fixed, one = slab.stacks(COARSE)
    view, node = slab.moving, int(one.keys[0])
    moving = view.stack(COARSE, view.shape[LOG_LENGTH])
    first_poses, (pose,) = slab.poses(fixed.keys, one.keys)
    pose = pose / np.linalg.norm(pose[:3], axis=0) ** [1, 1, 1, 0]
    best_score, best = -np.inf, (view.shape, pose)
    for shape in plausible_shapes(view):
        runs_mm = abs(view.shares[moving.keys] - view.shares[node]) * np.exp(shape[LOG_LENGTH])
        near = np.flatnonzero(runs_mm < fixed.grid[2] * fixed.values.shape[2] / 2)
        if len(near) < 2:
            continue
        some = moving.select(slice(near[0], near[-1] + 1, len(near) // _TRIAL_SLABS + 1))
        poses = view.poses(shape, np.append(node, some.keys))
        from_node = np.linalg.inv(poses[0]) @ poses[1:]
        for way in (pose, pose * [1, 1, -1, 1]):
            seen = Comparison.of(fixed, first_poses, some, way @ from_node)
            score = seen.correlation * np.sqrt(
                seen.samples * (near[-1] - near[0]) / len(some.keys) * np.exp(shape[LOG_LENGTH])
            )
            if score > best_score:
                best_score, best = score, (shape, way)
    shapes = np.append(slab.numbers[FIXED], best[0])
    return Arrangement.of(slab.fixed, view, shapes, node, best[1], is_crossing=True)
