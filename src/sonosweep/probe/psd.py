"""The probabilistic speckle decorrelation model of Laporte and Arbel (MICCAI 2007)."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Floats, Ints, Singles
from sonosweep.probe.curve import decorrelation, require
from sonosweep.probe.maxent import Density, fit_densities

_DROPPED_SHARE = 0.2  # of the range of the correlations that a patch showed in calibration
_CHANCE_SDS = 2
_MIN_SAMPLES = 8
_GRID = 240
_SHARPENING = 6  # the likelihood's power whose mean has the least error in simulation


@dataclass(frozen=True, kw_only=True, eq=False)
class PsdModel:
    """For each patch and each of `distances_mm`, the density of its intensity correlation.

    Patches are `size_px` squares with top-left `corners_px` (x, y) in the frame. `compression` is D
    in `grey = D ln(intensity) + gain`. Correlations below a patch's `threshold` are not used.
    `own_peaks` is as in `SpeckleModel`.
    """

    compression: float
    size_px: int
    corners_px: Ints
    distances_mm: Floats
    densities: Density
    threshold: Floats
    own_peaks: bool = False

    def __post_init__(self) -> None:
        shape = len(self.corners_px), len(self.distances_mm)
        require(
            self.compression > 1
            and self.size_px > 3
            and self.corners_px.shape[1:] == (2,)
            and self.threshold.shape == shape[:1]
            and self.densities.mean.shape == shape
            and shape[1] > 1
            and bool((np.diff(self.distances_mm, prepend=0) > 0).all()),
            "the published methods need a density for each patch at each of some rising distances",
        )

    def average_distance_mm(self, patch: int, correlations: Floats) -> Floats:
        """Read distances off a patch's average decorrelation curve."""
        grid_mm, mean, _ = self._interpolated(patch)
        return np.interp(decorrelation(correlations), decorrelation(mean), grid_mm)

    def likeliest_mm(self, patch: int, correlations: Floats) -> tuple[Floats, Floats]:
        """The peak of each correlation's likelihood over distance, and the variance about it."""
        grid_mm, mean, sd = self._interpolated(patch)
        ends = decorrelation([1, min(self.threshold[patch], 0.9) - 0.1])
        tabled = np.linspace(ends[0], ends[1], _GRID)
        t = ((1 - tabled**2)[:, None] - mean) / sd
        # Between calibration distances the densities' centres, widths and shapes are interpolated
        # apart, since neighbouring densities may not overlap at all.
        place = np.interp(grid_mm, self.distances_mm, np.arange(len(self.distances_mm)))
        before, share = place.astype(int), place % 1
        after = np.minimum(before + 1, len(self.distances_mm) - 1)
        likelihood = (
            (1 - share) * self.densities[patch, before].log_standard(t)
            + share * self.densities[patch, after].log_standard(t)
            - np.log(sd)
        )
        # The peak and bend are those of the Gaussian with the likelihood's own extent. At one point
        # they would follow the kinks that interpolation leaves.
        weights = np.exp(likelihood - likelihood.max(axis=1, keepdims=True))
        top = weights**_SHARPENING
        peak_mm = top @ grid_mm / top.sum(axis=1)
        variance = (weights * (grid_mm - peak_mm[:, None]) ** 2).sum(axis=1) / weights.sum(axis=1)
        at = decorrelation(correlations)
        return np.interp(at, tabled, peak_mm), np.interp(at, tabled, variance) + grid_mm[1] ** 2

    def _interpolated(self, patch: int) -> tuple[Floats, Floats, Floats]:
        """Distances from zero on, with the patch's mean correlation and its deviation at each."""
        from scipy.interpolate import PchipInterpolator  # slow to load, and only `psd` needs it

        known_mm, density = self.distances_mm, self.densities[patch]
        lost = np.maximum.accumulate(1 - density.mean)
        # Close in, the lost correlation is the noise plus a term in the distance squared.
        slope = (lost[1] - lost[0]) / (known_mm[1] ** 2 - known_mm[0] ** 2)
        noise = np.clip(lost[0] - slope * known_mm[0] ** 2, 1e-4, lost[0])
        grid_mm = np.linspace(0, known_mm[-1], _GRID)
        lost_on_grid = PchipInterpolator(np.r_[0, known_mm] ** 2, np.r_[noise, lost])(grid_mm**2)
        relative_sd = np.interp(grid_mm, known_mm, density.sd / lost)
        return grid_mm, 1 - lost_on_grid, relative_sd * lost_on_grid


def fit_psd(
    distances_mm: Floats,
    correlations: Singles,
    interval_mm: float,
    *,
    compression: float,
    size_px: int,
    corners_px: Ints,
) -> PsdModel | None:
    """Fit pairs at known distances, both (pairs, patches), grouped at multiples of `interval_mm`.

    Returns None where too few distances were sampled.
    """
    groups = np.where(np.isfinite(correlations), np.rint(distances_mm / interval_mm), 0).astype(int)
    counts = np.array([(groups == group).sum(axis=0) for group in range(groups.max(initial=0) + 1)])
    enough = counts >= _MIN_SAMPLES
    chosen = [group for group in range(1, len(counts)) if enough[group].mean() > 0.8]
    patches = enough[chosen].all(axis=0)
    if len(chosen) < 3 or patches.sum() < 6:
        return None
    fits, means_mm = [], []
    for group in chosen:
        inside = (groups == group)[:, patches]
        rows = inside.any(axis=1)
        fits.append(
            fit_densities(np.where(inside, correlations[:, patches], np.nan)[rows].T.astype(float))
        )
        means_mm.append(distances_mm[:, patches][inside].mean())
    densities = Density(
        **{name: np.stack([vars(fit)[name] for fit in fits], axis=1) for name in vars(fits[0])}
    )
    observed = correlations[:, patches].astype(float)
    low, high = np.nanmin(observed, axis=0), np.nanmax(observed, axis=0)
    # Patches of few speckle cells pass that cut by chance at any distance, and would count as near.
    chance = densities.mean[:, -1] + _CHANCE_SDS * densities.sd[:, -1]
    return PsdModel(
        compression=compression,
        size_px=size_px,
        corners_px=corners_px[patches],
        distances_mm=np.array(means_mm),
        densities=densities,
        threshold=np.maximum(low + _DROPPED_SHARE * (high - low), chance),
    )
