"""Whether the best place stands out enough to be believed.

The runner-up is the measure of chance: when the part is absent, the best and the second best are
two draws from the same tail, and lie close together. `benchmarks/locating.py` holds the cases on
which the thresholds were set.
"""

from typing import NamedTuple

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.registration.location import Verdict
from sonosweep.registration.similarity import Fits


class Thresholds(NamedTuple):
    """Scores: below `least` nothing is found, and from `good` a place is a match in itself."""

    least: float
    good: float


_THRESHOLDS = {True: Thresholds(0.25, 0.7), False: Thresholds(0.1, 0.4)}  # by same modality
_LEAD_IF_LEAST, _LEAD_IF_GOOD = 1.5, 1.4  # the best's strength over the runner-up's
_CEILING = 0.93  # interpolation alone moves scores near 1, so they must not count for too much


def strengths(fits: Fits) -> Floats:
    """The evidence for each place. It grows with the score, faster near 1, and with the overlap."""
    return np.asarray(-np.log1p(-_CEILING * fits.scores.clip(0, 1)) * np.sqrt(fits.overlaps))


def lead(fits: Fits) -> float:
    """How many times stronger the first of the ranked places is than the second."""
    best, second = np.append(strengths(fits), [0, 0])[:2]
    return float(best / max(second, 0.02))


def judge(fits: Fits, same_modality: bool) -> Verdict:
    """The verdict on distinct places, strongest first."""
    least, good = _THRESHOLDS[same_modality]
    if not len(fits.scores) or fits.scores[0] < least:
        return "not_found"
    if lead(fits) >= np.interp(fits.scores[0], (least, good), (_LEAD_IF_LEAST, _LEAD_IF_GOOD)):
        return "found"
    return "ambiguous" if fits.scores[0] >= good else "not_found"


def is_clear(fits: Fits, same_modality: bool) -> bool:
    """Whether the place is found, and so good a match that a longer search would not beat it."""
    return (
        judge(fits, same_modality) == "found" and fits.scores[0] >= _THRESHOLDS[same_modality].good
    )
