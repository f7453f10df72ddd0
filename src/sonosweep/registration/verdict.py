"""Whether the best place stands out enough to be believed, for a part or a bent sweep.

The search's own wrong places are the measure of chance. They were chosen and refined as the best
one was, so when the part is absent the best is one more draw from the same tail.
"""

from typing import NamedTuple, Protocol

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.registration.result import Verdict

RIVALS = 8  # places after the best that make up the crowd
_CLEAR_LEAD = 1.8
_SLIGHT_LEAD = 1.1
_CEILING = 0.93  # interpolation alone moves scores near 1, so they must not count for too much
_MIN_BLOCKS = 8


class Ranking(Protocol):
    """Distinct places, strongest first; `Fits` describes the fields."""

    @property
    def poses(self) -> Floats: ...
    @property
    def scores(self) -> Floats: ...
    @property
    def overlaps(self) -> Floats: ...


class Thresholds(NamedTuple):
    """What a score means. A lead is the best place's strength over the runner-up's."""

    least: float  # a lower score is no match
    good: float  # from this score a place that stands out needs no further search
    sure: float  # from this score a place is a match in itself
    clear_lead: float = _CLEAR_LEAD


def strengths(fits: Ranking) -> Floats:
    """What places are ranked by: -log(1 - 0.93 score) sqrt(overlap)."""
    return np.asarray(-np.log1p(-_CEILING * np.maximum(fits.scores, 0)) * np.sqrt(fits.overlaps))


def lead(fits: Ranking) -> float:
    """How many times stronger the first of the ranked places is than the second."""
    best, second, *_ = *strengths(fits), 0, 0
    return float(best / max(second, 0.01))


def paired_t(by_block: Floats) -> Floats:
    """Student's t for the first place doing better than each other, from (places, blocks).

    A part that is mostly skull scores nearly as well anywhere along the skull. Comparing two places
    block by block cancels what both explain, and leaves the faint tissue that only one does. A lead
    that comes from a few blocks, as a lucky one does, has a low t however large it is.
    """
    gains, blocks = by_block[0] - by_block[1:], by_block.shape[1]
    if blocks < _MIN_BLOCKS:
        return np.zeros(len(gains))
    return np.asarray(gains.mean(axis=1) / (gains.std(axis=1) + 1e-9) * blocks**0.5)


def judge(fits: Ranking, limits: Thresholds, *, proven: bool, chance: float = 0.0) -> Verdict:
    """The verdict on the best place, given whether it was `proven` to beat all the others.

    `chance` is a strength that wrong places beside those in `fits` reach.
    """
    score, ranked = best_score(fits), strengths(fits)
    if score < limits.least:
        return "not_found"
    if proven:
        return "found"
    crowd = max(ranked[:RIVALS][-1], chance)
    stands_out = score >= limits.good and ranked[0] >= limits.clear_lead * crowd
    return "ambiguous" if score >= limits.sure or stands_out else "not_found"


def is_mirrored(mirrored: Ranking, plain: Ranking, limits: Thresholds, verdict: Verdict) -> bool:
    """Whether the mirror image matches better: a little to veto a find, else clearly."""
    margin = _SLIGHT_LEAD if verdict == "found" else limits.clear_lead
    return best_score(mirrored) >= limits.least and is_stronger(mirrored, plain, margin)


def is_stronger(one: Ranking, other: Ranking, margin: float = _SLIGHT_LEAD) -> bool:
    """Whether the best of some places is that many times stronger than the best of others."""
    return bool(strengths(one).max(initial=0) > margin * strengths(other).max(initial=0))


def best_score(fits: Ranking) -> float:
    return float(fits.scores[0]) if len(fits.scores) else 0.0
