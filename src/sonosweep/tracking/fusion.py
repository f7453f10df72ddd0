"""The elevation, tilt and yaw that best explain every patch of every pair, in one system."""

from dataclasses import dataclass

import numpy as np

from sonosweep.calibration.curve import OUTLIER_SD, decorrelation, reliance, scatter
from sonosweep.calibration.model import SpeckleModel
from sonosweep.core.arrays import Bools, Floats, Ints, Singles
from sonosweep.core.kernels import kernel
from sonosweep.speckle.measurements import Measurements
from sonosweep.tracking.direction import find_course
from sonosweep.tracking.graph import Graph
from sonosweep.tracking.tissue import COEFFICIENT_SD, NOISE_TERMS, TERMS, Tissue

_ROUNDS = 6
_TISSUE_ROUNDS = (1, 3)
_TABLE_SIZE = 256
_SHARING = 3.0  # pairs share frames, so each says this many times less than it seems to
_TISSUE_SAMPLES = 3000  # independent patches that a sweep is worth, at most, in learning them


@dataclass(frozen=True, kw_only=True, eq=False)
class Fusion:
    """`steps`, (nodes - 1, 3), are along z at `pivot_mm` and about x and y through it.

    `misfit` and `weight`, (nodes, patches), give how much farther each patch seems to have moved
    than its frame, as `misfit / weight`. `correction` is the mean relative change of distance that
    the tissue's traits made. `unlike_sd` is the doubt in scale that comes of a sweep unlike the
    calibration. `reversed_chance` is the chance that each step truly points the other way.
    """

    steps: Floats
    pivot_mm: Floats
    misfit: Floats
    weight: Floats
    correction: float
    unlike_sd: float
    reversed_chance: Floats


def levers(sensed_mm: Floats, pivot_mm: Floats) -> Floats:
    """How far each point moves along z for a step (z, turn about x, turn about y): (points, 3)."""
    x, y = (sensed_mm - pivot_mm).T
    return np.column_stack([np.ones(len(x)), y, -x])


def fuse(measured: Measurements, model: SpeckleModel) -> Fusion:
    """Robust Gauss-Newton. Pairs count by their expected, not their measured, correlation."""
    curve, depths_mm = model.curve, model.beam.depth_mm(measured.centres_mm)
    sensed_mm = model.beam.sensed_mm(measured.centres_mm)
    pivot_mm = np.average(sensed_mm, axis=0, weights=measured.alive.sum(0))
    arms = levers(sensed_mm, pivot_mm)
    near_mm, far_mm = curve.range_mm()
    table_mm = np.linspace(0, 3 * far_mm, _TABLE_SIZE)
    table = curve.correlation(table_mm, depths_mm[:, None])
    shares = np.linspace(0, 1, _TABLE_SIZE)
    confidence = reliance(shares) / scatter(decorrelation(shares)) ** 2

    positions = np.zeros((len(measured), 3))
    typical_mm = curve.distance_mm(measured.typical, np.median(depths_mm))
    course = find_course(measured, typical_mm, near_mm)
    positions[:, 0] = course.positions_mm
    step_mm = max(float(np.median(abs(np.diff(positions[:, 0])))), near_mm / 2)
    radius_mm = float(np.sqrt(measured.centres_mm.var(axis=0).sum()))
    # A pair that spans a break would tie its two sides together at a distance that it cannot know.
    breaks = np.concatenate([[0], np.cumsum(~measured.linked)])
    usable = breaks[measured.pairs[:, 0]] == breaks[measured.pairs[:, 1]]
    pairs, correlations = measured.pairs[usable], measured.correlations[usable]
    bend = [max(2 * step_mm, far_mm / 2), 0.1 * step_mm / radius_mm, 0.05 * step_mm / radius_mm]
    graph = Graph(pairs, len(measured), np.array(bend))

    speeds_mm = abs(positions[pairs[:, 1], 0] - positions[pairs[:, 0], 0]) / np.diff(pairs)[:, 0]
    steady = speeds_mm > 0.5 * np.average(speeds_mm, weights=speeds_mm + 1e-9)
    tissue = Tissue.of(measured.traits, model.traits_at(depths_mm), model.local)
    coefficients, unit = np.zeros(len(COEFFICIENT_SD)), 0.15
    for round_ in range(_ROUNDS):
        learning = model.local and round_ in _TISSUE_ROUNDS
        noise, stretch = tissue.effects(coefficients, curve.half_width_mm(depths_mm))
        blocks, pulls, cross, inner, misfit, weight, spread = _normal_equations(
            correlations, pairs, positions, arms, table, table_mm[1], confidence,
            noise, np.exp(stretch), tissue.terms, tissue.lit, unit, steady & learning,
        )  # fmt: skip
        solve = graph.solver(blocks)
        update = solve(graph.gather(pulls) + graph.prior_pull(positions))
        if learning:
            coupling = graph.gather(cross)
            response = solve(coupling)
            prior = np.diag(COEFFICIENT_SD**-2) * max(
                1, correlations.size / _TISSUE_SAMPLES / _SHARING
            )
            change = np.linalg.solve(
                inner[:, :-1] - coupling.T @ response + prior,
                inner[:, -1] - coupling.T @ update - prior @ coefficients,
            )
            coefficients += change
            update -= response @ change
        update = np.diff(graph.positions(update), axis=0)
        # A step that barely shows in the correlations must not leap.
        leap = abs(update) @ np.array([1, *abs(arms[:, 1:]).max(axis=0)]) / (0.3 * far_mm)
        positions[1:] += np.cumsum(update / np.maximum(leap, 1)[:, None], axis=0)
        unit = max(spread, 0.01)
    return Fusion(
        steps=np.diff(positions, axis=0)
        * (1 if np.diff(positions[:, 0]) @ measured.linked >= 0 else -1),
        pivot_mm=pivot_mm,
        misfit=misfit,
        weight=weight,
        correction=float(np.average(-stretch, weights=weight + 1e-12)),
        unlike_sd=tissue.scale_sd,
        reversed_chance=course.reversed_chance,
    )


@kernel
def _normal_equations(
    correlations: Singles,
    pairs: Ints,
    positions: Floats,
    arms: Floats,
    table: Floats,
    table_step_mm: float,
    confidence: Floats,
    noise: Singles,
    stretch: Singles,
    terms: Singles,
    lit: Singles,
    unit: float,
    learning: Bools,
) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats, float]:
    """Each pair's 3 x 3 block and pull; their coupling with the coefficients and the coefficients'
    own equations, with the right-hand side last; each patch's misfit and weight; the scatter."""
    size = TERMS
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
            scale = (stretch[older, patch] + stretch[newer, patch]) / (2 * table_step_mm)
            place = abs(distance) * scale
            if np.isnan(correlations[pair, patch]) or not place < _TABLE_SIZE - 1:
                continue
            cell = int(place)
            fall = table[patch, cell + 1] - table[patch, cell]
            clean = table[patch, cell] + (place - cell) * fall
            kept = 1 - (noise[older, patch] + noise[newer, patch]) / 2
            expected = np.sqrt(max(1 - clean * kept, 1e-3))
            miss = np.sqrt(max(1 - correlations[pair, patch], 1e-4)) - expected
            slope = -kept * fall * scale / (2 * expected) * (1 if distance >= 0 else -1)
            weight = confidence[int(clean * (_TABLE_SIZE - 1))]
            size_of_miss = miss * miss * weight
            weight /= unit * unit * _SHARING * (1 + size_of_miss / (OUTLIER_SD * unit) ** 2)
            weight *= min(lit[older, patch], lit[newer, patch])
            if clean > 0.35:
                squares += min(size_of_miss, (2 * unit) ** 2)
                counted += 0.92  # what that cap leaves of a unit Gaussian's variance
            for i in range(3):
                pulls[pair, i] += weight * slope * arms[patch, i] * miss
                for j in range(3):
                    blocks[pair, i, j] += weight * slope * slope * arms[patch, i] * arms[patch, j]
            misfit[newer, patch] += weight * slope * distance * miss
            weights[newer, patch] += weight * (slope * distance) ** 2
            if learning[pair]:
                for term in range(TERMS):
                    mean = (terms[older, patch, term] + terms[newer, patch, term]) / 2
                    row[term] = mean * (
                        clean / (2 * expected) if term < NOISE_TERMS else slope * distance
                    )
                row[size] = miss
                for i in range(size):
                    weighted = weight * row[i]
                    for j in range(size + 1):
                        inner[i, j] += weighted * row[j]
                    for j in range(3):
                        cross[pair, j, i] += weighted * slope * arms[patch, j]
    return blocks, pulls, cross, inner, misfit, weights, np.sqrt(squares / counted)
