"""The fusion's normal equations: one pass over every patch of every pair."""

from typing import NamedTuple

import numpy as np

from sonosweep.core.arrays import Bools, Floats, Ints, Singles
from sonosweep.core.kernels import kernel

SHARING = 3.0  # pairs share frames, so each says this many times less than it seems to
_CLEAR = 0.35  # patches expected to correlate more than this give the scatter


class Observed(NamedTuple):
    """The pairs in use, as in `Measurements`, with each patch's `levers` and tissue.

    The first `noise_terms` of the tissue's `terms` add noise, and the rest stretch distances.
    """

    pairs: Ints
    correlations: Singles
    off_grid: Singles
    levers: Floats
    terms: Singles
    noise_terms: int
    lit: Singles


class Expected(NamedTuple):
    """Each patch's correlation by distance, and the weight of a patch by that correlation."""

    correlations: Floats
    step_mm: float
    confidence: Floats
    outlier_sd: float


class State(NamedTuple):
    """The estimate so far. `noise` and `stretch` are (nodes, patches); `losses` are those off the
    pixel grid along x and y; `scatter` is the typical miss of a patch."""

    positions: Floats
    noise: Singles
    stretch: Singles
    losses: Floats
    scatter: float


class Equations(NamedTuple):
    """`blocks` and `pulls` are each pair's own. `cross` couples them with the coefficients, whose
    equations are `inner`, with the right-hand side last. The rest are as in `Fusion`."""

    blocks: Floats
    pulls: Floats
    cross: Floats
    inner: Floats
    misfit: Floats
    weight: Floats
    scatter: float


@kernel
def normal_equations(seen: Observed, curve: Expected, state: State, learning: Bools) -> Equations:
    """Linearise the decorrelation about a state. The coefficients learn from the marked pairs."""
    pairs, correlations, off_grid, arms, terms, noise_terms, lit = seen
    table, step_mm, confidence, outlier_sd = curve
    positions, noise, stretch, losses, unit = state
    last, tissue_terms = table.shape[1] - 1, terms.shape[2]
    size = tissue_terms + 2
    blocks, pulls = np.zeros((len(pairs), 3, 3)), np.zeros((len(pairs), 3))
    cross, inner = np.zeros((len(pairs), 3, size)), np.zeros((size, size + 1))
    misfit, weights = np.zeros(noise.shape), np.zeros(noise.shape)
    row = np.zeros(size + 1)
    squares = counted = 1e-9
    for pair in range(len(pairs)):
        older, newer = pairs[pair, 0], pairs[pair, 1]
        along = positions[newer, 0] - positions[older, 0]
        tilt = positions[newer, 1] - positions[older, 1]
        yaw = positions[newer, 2] - positions[older, 2]
        for patch in range(len(arms)):
            distance = along + tilt * arms[patch, 1] + yaw * arms[patch, 2]
            scale = (stretch[older, patch] + stretch[newer, patch]) / (2 * step_mm)
            place = abs(distance) * scale
            if np.isnan(correlations[pair, patch]) or not place < last:
                continue
            cell = int(place)
            fall = table[patch, cell + 1] - table[patch, cell]
            clean = table[patch, cell] + (place - cell) * fall
            lost = losses[0] * off_grid[pair, patch, 0] + losses[1] * off_grid[pair, patch, 1]
            kept = 1 - (noise[older, patch] + noise[newer, patch]) / 2 - clean * lost
            expected = np.sqrt(max(1 - clean * kept, 1e-3))
            miss = np.sqrt(max(1 - correlations[pair, patch], 1e-4)) - expected
            slope = -kept * fall * scale / (2 * expected) * (1 if distance >= 0 else -1)

            weight = confidence[int(clean * last)]
            size_of_miss = miss * miss * weight
            weight /= unit * unit * SHARING * (1 + size_of_miss / (outlier_sd * unit) ** 2)
            weight *= min(lit[older, patch], lit[newer, patch])
            if clean > _CLEAR:
                squares += min(size_of_miss, (2 * unit) ** 2)
                counted += 0.92  # what that cap leaves of a unit Gaussian's variance

            for i in range(3):
                pulls[pair, i] += weight * slope * arms[patch, i] * miss
                for j in range(3):
                    blocks[pair, i, j] += weight * slope * slope * arms[patch, i] * arms[patch, j]
            misfit[newer, patch] += weight * slope * distance * miss
            weights[newer, patch] += weight * (slope * distance) ** 2
            if not learning[pair]:
                continue

            by_noise = clean / (2 * expected)
            for term in range(tissue_terms):
                mean = (terms[older, patch, term] + terms[newer, patch, term]) / 2
                row[term] = mean * (by_noise if term < noise_terms else slope * distance)
            for axis in range(2):
                row[tissue_terms + axis] = off_grid[pair, patch, axis] * clean * by_noise
            row[size] = miss
            for i in range(size):
                weighted = weight * row[i]
                for j in range(size + 1):
                    inner[i, j] += weighted * row[j]
                for j in range(3):
                    cross[pair, j, i] += weighted * slope * arms[patch, j]
    return Equations(blocks, pulls, cross, inner, misfit, weights, np.sqrt(squares / counted))
