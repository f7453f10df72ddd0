"""The motion that one band's pairs show by themselves, before any bias is allowed for."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.probe.model import SpeckleModel
from sonosweep.speckle.blending import blend_widening
from sonosweep.speckle.measurements import PairMeasurements
from sonosweep.tracking.curve_departures import CurveFreedom
from sonosweep.tracking.factors.decorrelation import WIDTH, Misfit, Samples
from sonosweep.tracking.factors.in_plane import in_plane_factor
from sonosweep.tracking.factors.smoothness import Smoothness
from sonosweep.tracking.factors.tissue import NOISE_TERMS, TERMS, Tissue
from sonosweep.tracking.graph.factor import Factor
from sonosweep.tracking.graph.solver import solve
from sonosweep.tracking.graph.variables import State
from sonosweep.tracking.parameters import PARAMETERS
from sonosweep.tracking.path_fit import fit_path

# Where (z, tilt, yaw) and (x, y, turn about z) stand in a twist.
OUT_OF_PLANE, IN_PLANE = [5, 0, 1], [3, 4, 2]


@dataclass(frozen=True, kw_only=True, eq=False)
class ApparentMotion:
    """`steps`, (nodes - 1, 6), are twists, zero where `measured` does not link the nodes.

    Their slides hold at `slide_at_mm` and their z at `pivot_mm`. `step_sd_mm` is the noise of each
    z by itself. `model` has the curve that the clip showed. If that is not `calibrated`, z is in a
    unit of its own and a steady tilt cannot show. `correction` is the mean relative change of
    distance that the `tissue`'s features made. `curve_sd` is as in `PathFit`.
    """

    measured: PairMeasurements
    model: SpeckleModel
    calibrated: bool
    steps: Floats
    step_sd_mm: Floats
    slide_at_mm: Floats
    pivot_mm: Floats
    misfit: Misfit
    curve_sd: Floats
    tissue: Tissue
    correction: float

    @property
    def range_mm(self) -> float:
        """The farthest distance that a pair measures."""
        return self.model.curve.range_mm()[1]

    @property
    def travels(self) -> bool:
        """Whether the probe went farther than noise could make it seem."""
        return bool(np.ptp(self.steps[:, 5].cumsum()) >= self.range_mm)

    def scaled(self, factor: float) -> "ApparentMotion":
        """The same in another unit of z. A negative factor mirrors it."""
        return replace(
            self,
            steps=self.steps * [factor, factor, 1, 1, 1, factor],
            step_sd_mm=self.step_sd_mm * abs(factor),
            model=replace(self.model, curve=self.model.curve.scaled(abs(factor))),
        )


def lever_arms(sensed_mm: Floats, pivot_mm: Floats) -> Floats:
    """How far each point moves along z for a step (z, turn about x, turn about y): (points, 3)."""
    x, y = (sensed_mm - pivot_mm).T
    return np.column_stack([np.ones(len(x)), y, -x])


def in_plane_steps(measured: PairMeasurements, far_pairs: bool = True) -> tuple[Floats, Floats]:
    """Each step's slides and turn, zero where no pair spans it, and the point where they hold.

    That point is the middle of the echoes that can be followed. Skin stays on the probe's face and
    shears under it, so the slide along the beam is read deeper, and the turn from how that slide
    changes across the picture.
    """
    weights = np.nan_to_num(measured.correlations[measured.nearest]).mean(axis=0).clip(1e-3) ** 2
    centre_mm = np.average(measured.centres_mm, axis=0, weights=weights)
    slides = measured.slides + measured.strains @ (centre_mm - measured.centres_mm.mean(axis=0))
    deeper_mm = np.sqrt(np.cov(measured.centres_mm[:, 1], aweights=weights, bias=True))
    slides[:, 1] += measured.strains[:, 1, 1] * deeper_mm
    factors: list[Factor] = [
        in_plane_factor(measured, np.column_stack([slides, measured.strains[:, 1, 0]]), far_pairs),
        Smoothness(1, np.full(3, 1e3)),
    ]
    sums = solve(factors, State(np.zeros((len(measured), 3)), np.zeros(0)), 1).state.nodes
    return np.diff(sums, axis=0) * measured.linked[:, None], centre_mm


def find_apparent_motion(
    measured: PairMeasurements,
    model: SpeckleModel,
    calibrated: bool,
    start_mm: Floats,
    effort: int = 30_000,
) -> ApparentMotion:
    """Solve the pairs' factors from the steps `start_mm` along z, whose signs are kept.

    The curve is fitted with the steps, from how the pairs' distances add up in about `effort`
    of their patches.
    """
    depths_mm, sensed_mm = (
        at(measured.centres_mm) for at in (model.beam.depth_mm, model.beam.sensed_mm)
    )
    tissue = Tissue.of(measured.features, model.features_at(depths_mm), model.is_even_speckle)
    freedom = CurveFreedom(model, measured, calibrated)
    shape = freedom.shape(depths_mm)
    narrowness = np.exp(shape[WIDTH].mean() - shape[WIDTH])
    shape[WIDTH] += tissue.unseen + np.log1p(blend_widening(measured) * narrowness**2)
    features = tissue.terms[..., : TERMS * model.is_even_speckle].copy()
    features[..., NOISE_TERMS:] *= narrowness[:, None] ** -PARAMETERS.tissue_depth_power

    # Pairs that span a break cannot know the distance across it.
    breaks = np.concatenate([[0], np.cumsum(~measured.linked)])
    kept = breaks[measured.pairs[:, 0]] == breaks[measured.pairs[:, 1]]
    centre_mm = sensed_mm.mean(axis=0)
    samples = Samples(
        measured.pairs[kept],
        measured.correlations[kept],
        measured.off_grid[kept],
        lever_arms(sensed_mm, centre_mm),
        features,
        tissue.snr_weights,
    )
    fit = fit_path(samples, shape, freedom, start_mm, effort)

    # z is taken where it is best known, so that an error of slope over the picture leaves it be.
    weights = fit.misfit.weight + 1e-12
    pivot_mm = np.average(sensed_mm, axis=0, weights=weights.sum(axis=0))
    steps = np.zeros((len(start_mm), 6))
    steps[:, OUT_OF_PLANE] = np.diff(fit.path, axis=0) * measured.linked[:, None]
    steps[:, 5] = steps[:, OUT_OF_PLANE] @ lever_arms(pivot_mm[None], centre_mm)[0]
    steps[:, IN_PLANE], slide_at_mm = in_plane_steps(measured)
    coefficients = fit.coefficients[NOISE_TERMS:-2].astype(np.float32)
    usual_mm = np.median(abs(steps[measured.linked, 5]))
    return ApparentMotion(
        measured=measured,
        model=replace(model, curve=fit.curve),
        calibrated=calibrated,
        steps=steps,
        step_sd_mm=np.maximum(abs(steps[:, 5]), usual_mm) / np.sqrt(weights[1:].sum(axis=1) + 1),
        slide_at_mm=slide_at_mm,
        pivot_mm=pivot_mm,
        misfit=fit.misfit,
        curve_sd=fit.curve_sd,
        tissue=tissue,
        correction=float(np.average(features[..., NOISE_TERMS:] @ coefficients, weights=weights)),
    )
