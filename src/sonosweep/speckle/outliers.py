"""Sets aside patches whose speckle does not follow the probe.

Flowing blood, a shadow and a side that has left the skin share nothing from one frame to the next.
Reverberations and marks on the screen never change. Either kind is known by holding for several
frames on end, so no single correlation is judged by its own value.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from sonosweep.core.arrays import Floats, Singles
from sonosweep.core.runs import runs
from sonosweep.speckle.correlation import TYPICAL_QUANTILE
from sonosweep.speckle.measurements import PairMeasurements

_NODES = 7
_DARK_SHARE = 0.4  # of the brightest stretch's grey level
_CLOSE, _LOST_SHARE = 0.5, 0.35  # of the correlation that the better patches of a close pair have
_FAR, _STATIC = 0.3, 0.85  # the correlation of a far pair's worse patches, and of a static one


def screened(measured: PairMeasurements) -> PairMeasurements:
    """The measurements with NaN for those patches' correlations and features."""
    if not len(measured.pairs):
        return measured
    nearest = np.flatnonzero(measured.nearest)
    farthest = np.append(nearest[1:], len(measured.pairs)) - 1
    near, far = (_sustained(measured.correlations[pairs]) for pairs in (nearest, farthest))
    better, worse = _quantile(near, 0.75), _quantile(far, 0.25)
    lost = (better > _CLOSE) & (near < _LOST_SHARE * better)
    static = (worse < _FAR) & (far > _STATIC)

    aside = (lost | static)[np.cumsum(measured.nearest) - 1]
    changed = aside.any(axis=1)
    correlations, typical = np.where(aside, np.nan, measured.correlations), measured.typical.copy()
    typical[changed] = np.nan_to_num(_quantile(correlations[changed], TYPICAL_QUANTILE)[:, 0]).clip(
        0
    )
    features, (rows, patches) = measured.features.copy(), np.nonzero(lost | static)
    features[measured.pairs[nearest[rows], 1], patches] = np.nan
    kept = replace(measured, correlations=correlations, typical=typical, features=features)
    return _without_air(kept, measured.brightness)


def _without_air(measured: PairMeasurements, brightness: Singles) -> PairMeasurements:
    """In air the lens rings: the frames match each other, but are dark and match no others."""
    stretches = [
        slice(start, stop + 1) for start, stop in runs(measured.linked) if stop > start + 1
    ]
    levels = [np.median(brightness[stretch]) for stretch in stretches]
    in_air = np.zeros(len(measured), bool)
    for stretch, level in zip(stretches, levels, strict=True):
        in_air[stretch] = level < _DARK_SHARE * max(levels)
    if not in_air.any():
        return measured
    lost = in_air[measured.pairs[:, 0]] | in_air[measured.pairs[:, 1]]
    return replace(
        measured,
        features=np.where(in_air[:, None, None], np.nan, measured.features),
        correlations=np.where(lost[:, None], np.nan, measured.correlations),
        typical=np.where(lost, 0, measured.typical),
    )


def _sustained(correlations: Singles) -> Floats:
    known = np.isfinite(correlations)
    total, count = (
        uniform_filter1d(each.astype(float), _NODES, axis=0)
        for each in (np.nan_to_num(correlations), known)
    )
    return np.asarray(total / np.where(known, count, np.nan))


def _quantile(rows: np.ndarray, share: float) -> Floats:
    """Each row's quantile among its numbers, as a column. Sorting puts NaN last."""
    places = (share * (np.isfinite(rows).sum(axis=1, keepdims=True) - 1).clip(0)).astype(int)
    return np.take_along_axis(np.sort(rows, axis=1), places, axis=1)
