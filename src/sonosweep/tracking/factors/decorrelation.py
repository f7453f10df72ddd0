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
_AT_ONCE = 12_000  # correlations whose arrays fit in the processor's cache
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

    Each pair gives every `stride`-th patch. While `learning`, those inform the shared parameters
    too, which otherwise stay at `amounts`. Each linearisation leaves its `misfit`.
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
        pairs, (nodes, patches) = self.samples.pairs, self.samples.snr_weights.shape
        # What depends on the patch alone is laid out once for each choice of patches.
        chosen = np.arange(self.stride)[:, None] + np.arange(0, patches, self.stride)
        curve = _unfolded(self.departures.applied(self.shape, amounts))
        table = np.vstack([curve, self.samples.lever_arms.T[1:], self.departures.patterns])
        table = table[: None if self.learning else 8].astype(np.float32)
        table = table.take(chosen, 1, mode="clip")
        size = 5 + self.learning * len(amounts)
        own, shared = np.empty((len(pairs), 5, size)), np.zeros((size - 5, size - 5))
        sums, spread = np.zeros((2, nodes * patches)), np.full(2, 1e-9)
        at_once = max(_AT_ONCE // chosen.shape[1], 1)
        for first in range(0, len(pairs), at_once):
            some = np.arange(first, min(first + at_once, len(pairs)))
            choice = some % self.stride
            rows = self._rows(some, chosen[choice], table[:, choice], state, amounts, sums, spread)
            own[some] = rows[:5].swapaxes(0, 1) @ rows.transpose(1, 2, 0)
            flat = rows[5:].reshape(size - 5, rows[0].size)
            shared += flat @ flat.T
        residual, weight = sums.reshape(2, nodes, patches)
        self.misfit = Misfit(residual, weight, max(float(np.sqrt(spread[0] / spread[1])), 0.01))
        # A pair sees the difference of its nodes' places, and the mean of their noises.
        by_node = np.hstack([np.diag([-1, -1, -1, 0.5]), np.diag([1, 1, 1, 0.5])])
        both = by_node.T @ own[:, :4]
        return Linearization(
            keys=pairs,
            information=both[..., :4] @ by_node,
            gradient=both[..., 4],
            shared=np.arange(len(shared)),
            coupling=both[..., 5:],
            shared_information=shared,
            shared_gradient=own[:, 4, 5:].sum(axis=0),
        )

    def _rows(
        self,
        some: Ints,
        patches: Ints,
        table: Singles,
        state: State,
        amounts: Floats,
        sums: Floats,
        spread: Floats,
    ) -> Singles:
        """J by the pair's four numbers, the residual, and J by the parameters: (n, pairs, patches).

        The residual is in sqrt(1 - correlation), which grows nearly as the distance does. A patch
        is weighed by its expected correlation and never by its measured one, which would bias it.
        The misfit is added to `sums`, and the squared misses and their count to `spread`.
        """
        samples, (kinds, patterns, units), cusp = self.samples, self.departures, float(self.cusp)
        width, power, tail, ceiling, floor, echoes, by_tilt, by_yaw = table[:8]
        count, scatter = len(samples.lever_arms), self.misfit.scatter
        is_patch, patches = patches < count, np.minimum(patches, count - 1)
        older, newer = samples.pairs[some].T
        at, at_older, at_newer = (each[:, None] * count + patches for each in (some, older, newer))
        measured = samples.correlations.take(at)
        is_known = is_patch & ~np.isnan(measured)
        off_grid = samples.off_grid.reshape(-1, 2).take(at, 0)
        features = samples.features.reshape(samples.snr_weights.size, -1)
        features = features.take(at_older, 0) + features.take(at_newer, 0)
        coefficients = self.departures.coefficients(amounts).astype(np.float32)
        is_loss = kinds[len(patterns) : -2] == LOSS
        by_kind = np.array([~is_loss, is_loss]) * coefficients[:-2] / 2
        widening, loss = (by_kind @ features.reshape(at.size, -1).T).reshape(2, *at.shape)
        along, tilt, yaw, _ = (state.nodes[newer] - state.nodes[older]).T[..., None].astype("f4")
        own_loss = (state.nodes[newer, 3:] + state.nodes[older, 3:]).astype("f4") / 2

        distance = along + tilt * by_tilt + yaw * by_yaw
        distance += np.copysign(np.float32(1e-6), distance)
        logarithm = np.log(abs(distance) / width) - widening
        scaled = np.exp(power * logarithm)
        grown = np.log(1 + tail * scaled) / tail
        falling = np.exp(-grown)
        grid = coefficients[-2] * off_grid[..., 0] + coefficients[-1] * off_grid[..., 1]
        whole, on_grid = floor + (1 - floor) * falling, 1 - grid * falling
        kept = 1 - own_loss - loss
        share = np.minimum(echoes * kept, _MAX_SHARE)
        blunt = cusp * (1 - share)
        blunting = 1 / (1 + blunt * falling)
        gain = ceiling * share * blunting
        expected = np.sqrt(np.maximum(1 - gain * whole * on_grid, 2e-4))
        miss = expected - np.sqrt(np.fmax(1 - measured, 1e-4))

        # A sample correlation scatters as 1 - c^2; a close pair's more, by the unknown noise.
        clean = ceiling * echoes * whole
        weight = is_known * ((clean - 0.07) / 0.2).clip(0.03, 1)
        weight /= np.square(expected * (2 - expected**2) + 0.08 / np.maximum(expected, 0.1))
        size_of_miss, is_clear = miss * miss * weight, is_known & (clean > _CLEAR)
        # The cap leaves 0.92 of a unit Gaussian's variance.
        capped = np.minimum(size_of_miss, (2 * scatter) ** 2) * is_clear
        spread += capped.sum(), 0.92 * np.count_nonzero(is_clear)
        weight /= _SHARING / self.stride * (scatter**2 + size_of_miss / _OUTLIER_SD**2)
        weight *= np.minimum(samples.snr_weights.take(at_older), samples.snr_weights.take(at_newer))

        root = np.sqrt(weight)
        by_gain = -0.5 * root / expected * on_grid
        by_whole = by_gain * gain
        by_falling = by_whole * (1 - floor - whole * (grid / on_grid + blunt * blunting))
        by_loss = -by_gain * clean * (1 + cusp * falling) * blunting**2
        by_scaled = -by_falling * falling * scaled / (1 + tail * scaled)  # by its logarithm
        by_width = -by_scaled * power
        by_z, residual = -by_width / distance, root * miss
        low, high = newer.min() * count, (newer.max() + 1) * count
        for total, term in zip(sums, (by_width * residual, by_width**2), strict=True):
            total[low:high] += np.bincount(at_newer.ravel() - low, term.ravel(), high - low)
        rows = [by_z, by_z * by_tilt, by_z * by_yaw, by_loss, residual]
        if self.learning:
            slopes = {
                WIDTH: by_width,
                POWER: -by_width * logarithm,
                TAIL: by_falling * falling * grown + by_scaled,
                NOISE: -by_whole * whole,
                FLOOR: by_whole * (1 - falling),
                LOSS: by_loss * kept,
            }
            sizes, by_grid = units.tolist(), slopes[NOISE] * falling / on_grid
            rows += [slopes[kind] * each for kind, each in zip(kinds, table[8:], strict=False)]
            rows += [
                (by_loss if lost else by_width) * features[..., term] * (sizes[term] / 2)
                for term, lost in enumerate(is_loss)
            ]
            rows += [by_grid * off_grid[..., axis] * sizes[axis] for axis in (-2, -1)]
        return np.array(rows)


def _unfolded(shape: Floats) -> Floats:
    """The width, power, tail, ceiling, floor and echoes' share that a curve's rows stand for."""
    width, power, tail, noise, floor, loss = shape
    powers, tails = np.exp(power).clip(*POWERS), np.exp(tail).clip(*TAILS)
    return np.array([np.exp(width), powers, tails, np.exp(-noise), floor, np.exp(-loss)])
