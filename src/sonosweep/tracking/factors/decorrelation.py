"""Every patch's correlation in every pair, as evidence on the distance between their planes.

    clean = ceiling (floor + (1 - floor) f(|d| / width)),   d = z + y tilt - x yaw
    expected = a clean / (1 + cusp (1 - a) f),   a = the echoes' share beside the clip's own noise

Log compression gives the curve a cusp at its top. Noise cuts that off, and so widens what is left.
A node's unknowns are z, tilt and yaw summed along the path, and its own excess of noise. The shared
parameters say how the clip's curve departs from the model's.
"""

from typing import NamedTuple

import numpy as np

from sonosweep.core.arrays import Floats, Ints, Singles
from sonosweep.core.kernels import kernel
from sonosweep.tracking.graph.factor import Linearization
from sonosweep.tracking.graph.variables import State

# What a shared parameter changes. The first three are logarithms, the ceiling is exp(-noise), and
# the echoes' share exp(-loss).
WIDTH, POWER, TAIL, NOISE, FLOOR, LOSS = range(6)
POWERS, TAILS = (0.7, 2.2), (0.01, 8.0)  # their bounds
_OUTLIER_SD = 3.0  # a residual of this many deviations counts half
_SHARING = 3.0  # pairs share frames, so each says this many times less than it seems to
_MAX_SHARE = 1.5
_FIRST_SCATTER = 0.15
_CLEAR = 0.25  # patches expected to correlate more than this give the scatter


class Samples(NamedTuple):
    """The pairs in use, as in `PairMeasurements`, with each patch's `lever_arms`, (patches, 3).

    `features`, (nodes, patches, n), describe the tissue, and `snr_weights` weigh the patches.
    """

    pairs: Ints
    correlations: Singles
    off_grid: Singles
    lever_arms: Floats
    features: Singles
    snr_weights: Singles


class Departures(NamedTuple):
    """The shared parameters. Each changes one of `WIDTH` to `LOSS`, as `kinds` says.

    They come in three groups: patterns over the patches, (n, patches); one for each feature; and
    two for the loss off the pixel grid along x and y. `units` are the last two groups' deviations.
    """

    kinds: Ints
    patterns: Floats
    units: Floats

    def applied(self, shape: Floats, amounts: Floats) -> Floats:
        """A curve's rows with these amounts of the patterns added."""
        count, moved = len(self.patterns), shape.copy()
        np.add.at(moved, self.kinds[:count], amounts[:count, None] * self.patterns)
        return moved

    def coefficients(self, amounts: Floats) -> Floats:
        """The last two groups' amounts in their own units."""
        return np.asarray(amounts[len(self.patterns) :] * self.units)


class Misfit(NamedTuple):
    """`residual / weight`, (nodes, patches), is how much farther a patch seems to have moved than
    its frame. `scatter` is the typical miss of one patch."""

    residual: Floats
    weight: Floats
    scatter: float


class Decorrelation:
    """`shape`, (6, patches), is the model's curve, with a row for each of `WIDTH` to `LOSS`.

    Every `stride`-th patch is used. While `learning`, those inform the shared parameters too, which
    otherwise stay at `amounts`. Each linearisation leaves its `misfit`.
    """

    def __init__(
        self, samples: Samples, shape: Floats, departures: Departures, cusp: float
    ) -> None:
        self.samples, self.shape, self.departures, self.cusp = samples, shape, departures, cusp
        self.amounts: Floats = np.zeros(len(departures.kinds))
        self.stride, self.learning = 1, False
        self.misfit = Misfit(np.zeros(0), np.zeros(0), _FIRST_SCATTER)

    def linearize(self, state: State) -> Linearization:
        amounts = state.shared if self.learning else self.amounts
        blocks, residual, weight, scatter = _normal_equations(
            self.samples,
            _unfolded(self.departures.applied(self.shape, amounts)),
            self.departures,
            self.departures.coefficients(amounts),
            state.nodes,
            self.cusp,
            self.misfit.scatter,
            self.stride,
            self.learning,
        )
        self.misfit = Misfit(residual, weight, scatter)
        # A pair sees the difference of its nodes' places, and the mean of their noises.
        by_node = np.hstack([np.diag([-1, -1, -1, 0.5]), np.diag([1, 1, 1, 0.5])])
        spread = by_node.T @ blocks[:, :4].astype(float)
        shared = blocks[:, 5:].sum(axis=0, dtype=float)
        return Linearization(
            keys=self.samples.pairs,
            information=spread[..., :4] @ by_node,
            gradient=spread[..., 4],
            shared=np.arange(len(shared)),
            coupling=spread[..., 5:],
            shared_information=shared[:, 5:],
            shared_gradient=shared[:, 4],
        )


def _unfolded(shape: Floats) -> Floats:
    """The width, power, tail, ceiling, floor and echoes' share that a curve's rows stand for."""
    width, power, tail, noise, floor, loss = shape
    powers, tails = np.exp(power).clip(*POWERS), np.exp(tail).clip(*TAILS)
    return np.array([np.exp(width), powers, tails, np.exp(-noise), floor, np.exp(-loss)])


@kernel
def _normal_equations(
    samples: Samples,
    curve: Floats,
    departures: Departures,
    coefficients: Floats,
    nodes: Floats,
    cusp: float,
    scatter: float,
    stride: int,
    learning: bool,
) -> tuple[Singles, Floats, Floats, float]:
    """For each pair, J'J of the rows [J by the pair's four numbers, residual, J by parameters].

    The residual is in sqrt(1 - correlation), which grows nearly as the distance does. A patch is
    weighed by its expected correlation and never by its measured one, which would bias it.
    """
    pairs, correlations, off_grid, arms, features, snr_weights = samples
    kinds, patterns, units = departures
    patches, count, terms = len(arms), len(patterns), features.shape[2]
    size = 5 + (len(kinds) if learning else 0)
    blocks = np.zeros((len(pairs), size, size), np.float32)
    residuals, weights = np.zeros(snr_weights.shape), np.zeros(snr_weights.shape)
    widths, powers, tails = curve[WIDTH], curve[POWER], curve[TAIL]
    ceilings, floors, echoes = curve[NOISE], curve[FLOOR], curve[LOSS]
    effects = np.zeros((*snr_weights.shape, 2), np.float32)  # on the width, and the loss
    for node in range(len(nodes) if terms else 0):
        for patch in range(patches):
            for term in range(terms):
                effect = features[node, patch, term] * coefficients[term]
                effects[node, patch, int(kinds[count + term] == LOSS)] += effect
    row, slopes = np.zeros(size, np.float32), np.zeros(6)
    squares = counted = 1e-9
    for pair in range(len(pairs)):
        older, newer = pairs[pair, 0], pairs[pair, 1]
        along, tilt = nodes[newer, 0] - nodes[older, 0], nodes[newer, 1] - nodes[older, 1]
        yaw, own = nodes[newer, 2] - nodes[older, 2], (nodes[newer, 3] + nodes[older, 3]) / 2
        for patch in range(pair % stride, patches, stride):
            if np.isnan(correlations[pair, patch]):
                continue
            distance = along + tilt * arms[patch, 1] + yaw * arms[patch, 2]
            distance += 1e-6 if distance >= 0 else -1e-6
            widening = (effects[older, patch, 0] + effects[newer, patch, 0]) / 2
            logarithm = np.log(abs(distance) / widths[patch]) - widening
            tail, floor = tails[patch], floors[patch]
            scaled = np.exp(powers[patch] * logarithm)
            grown = np.log(1 + tail * scaled)
            falling = np.exp(-grown / tail)
            grid = coefficients[-2] * off_grid[pair, patch, 0]
            grid += coefficients[-1] * off_grid[pair, patch, 1]
            whole, on_grid = floor + (1 - floor) * falling, 1 - grid * falling
            kept = 1 - own - (effects[older, patch, 1] + effects[newer, patch, 1]) / 2
            share = min(echoes[patch] * kept, _MAX_SHARE)
            blunting = 1 / (1 + cusp * (1 - share) * falling)
            gain = ceilings[patch] * share * blunting
            expected = np.sqrt(max(1 - gain * whole * on_grid, 2e-4))
            clean = ceilings[patch] * echoes[patch] * whole
            miss = expected - np.sqrt(max(1 - correlations[pair, patch], 1e-4))
            # A sample correlation scatters as 1 - c^2; a close pair's more, by the unknown noise.
            weight = (expected * (2 - expected**2) + 0.08 / max(expected, 0.1)) ** -2
            weight *= min(max((clean - 0.07) / 0.2, 0.03), 1.0)
            size_of_miss = miss * miss * weight
            if clean > _CLEAR:
                squares += min(size_of_miss, (2 * scatter) ** 2)
                counted += 0.92  # what that cap leaves of a unit Gaussian's variance
            weight /= scatter**2 * _SHARING * (1 + size_of_miss / (_OUTLIER_SD * scatter) ** 2)
            weight *= stride * min(snr_weights[older, patch], snr_weights[newer, patch])
            root = np.sqrt(weight)
            by_correlation = -root / (2 * expected)
            by_whole = by_correlation * gain * on_grid
            by_falling = by_whole * (
                1 - floor - whole * (grid / on_grid + cusp * (1 - share) * blunting)
            )
            by_share = (
                by_correlation
                * ceilings[patch]
                * whole
                * on_grid
                * (1 + cusp * falling)
                * blunting**2
            )
            by_scaled = -by_falling * falling * scaled / (1 + tail * scaled)  # by its logarithm
            slopes[WIDTH] = -by_scaled * powers[patch]
            by_loss = -by_share * echoes[patch]
            for axis in range(3):
                row[axis] = -slopes[WIDTH] / distance * arms[patch, axis]
            row[3], row[4] = by_loss, root * miss
            residuals[newer, patch] += slopes[WIDTH] * row[4]
            weights[newer, patch] += slopes[WIDTH] ** 2
            if learning:
                slopes[POWER] = by_scaled * powers[patch] * logarithm
                slopes[TAIL] = by_falling * falling * grown / tail + by_scaled
                slopes[NOISE], slopes[FLOOR] = -by_whole * whole, by_whole * (1 - falling)
                slopes[LOSS] = by_loss * kept
                for k in range(count):
                    row[5 + k] = slopes[kinds[k]] * patterns[k, patch]
                slopes[LOSS] = by_loss
                for k in range(terms):
                    mean = (features[older, patch, k] + features[newer, patch, k]) / 2
                    row[5 + count + k] = slopes[kinds[count + k]] * mean * units[k]
                for k in range(2):
                    lost = falling * off_grid[pair, patch, k] * units[terms + k]
                    row[size - 2 + k] = -by_whole * whole / on_grid * lost
            for i in range(size):
                block, value = blocks[pair, i], row[i]
                for j in range(size):
                    block[j] += value * row[j]
    return blocks, residuals, weights, max(np.sqrt(squares / counted), 0.01)
