"""Puts a sweep's evidence and what the user knows into one graph, and solves it."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.geometry import (
    ALONG_Z,
    adjoint,
    invert,
    mirror,
    pose_from_rotvec_translation,
    rotvec_translation_from_pose,
)
from sonosweep.core.region import Region
from sonosweep.core.runs import runs
from sonosweep.core.uncertainty import Uncertainty
from sonosweep.tracking.apparent import ApparentMotion
from sonosweep.tracking.bridging import bridged
from sonosweep.tracking.corrections import (
    band_evidence,
    beside_tilts,
    corrected_steps,
    unit_for_length,
    yielding_to_length,
)
from sonosweep.tracking.evidence import Evidence
from sonosweep.tracking.factors.band import BandEvidence, band_factor
from sonosweep.tracking.factors.fan import fan_factor
from sonosweep.tracking.factors.length import Length
from sonosweep.tracking.factors.motion_prior import Hand, MotionPrior, find_motion_prior, usual_hand
from sonosweep.tracking.factors.overlap import revisit_factor
from sonosweep.tracking.factors.relative_pose import RelativePoses
from sonosweep.tracking.graph.factor import Factor
from sonosweep.tracking.graph.marginals import error_modes
from sonosweep.tracking.graph.solver import Solution, solve
from sonosweep.tracking.graph.variables import SharedParameters, State, successive
from sonosweep.tracking.noise_estimation import BLOCK_RANGES, travel_blocks, uneven_scale_mm
from sonosweep.tracking.options import Priors
from sonosweep.tracking.parameters import PARAMETERS
from sonosweep.tracking.sensor import match_sensor

_BLOCKS = 12  # of travel, at most: for estimating errors, and for the covariance's knots
_CLEAR_NET = 0.1  # of the travel
_REFUTED_SD = 4.0
_MAX_GAPS = 8  # the widest get knots of their own


@dataclass(frozen=True, kw_only=True, eq=False)
class SweepGraph:
    """One sweep's `factors` over its `nodes`, whose poses have their origin at `centre_mm`.

    `start` are poses to solve from, and `knots` the nodes at which their covariance is exact.
    `calibrated_mm` is the length by the calibration alone, where the user's has overruled it.
    `forward` is whether the probe truly went towards +z, if the user or a sensor tells.
    """

    nodes: Ints
    centre_mm: Floats
    factors: list[Factor]
    start: Floats
    knots: Ints
    lead: BandEvidence
    prior: MotionPrior
    room_mm: Floats
    calibrated_mm: float | None
    forward: bool | None
    sensor_confirmed: bool

    @property
    def step_variances(self) -> Floats:
        """The random errors of each step's twist at the centre: (steps, 6)."""
        walk_sd = self.lead.errors.walk_sd
        return np.outer(self.room_mm, np.minimum(walk_sd, np.append(self.prior.sway, np.inf)) ** 2)

    def poses(self, solution: Solution, first_centre_mm: Floats) -> Floats:
        """The nodes' poses from frame space to that of the whole graph's first node."""
        first, own = pose_from_rotvec_translation(
            np.pad([first_centre_mm, self.centre_mm], ((0, 0), (3, 0)))
        )
        return np.asarray(first @ solution.state.nodes[self.nodes] @ invert(own))

    def uncertainty(self, modes: Floats) -> Uncertainty:
        """The nodes' errors, from the whole graph's `modes`.

        Between two knots z still walks, on average by a sixth of that stretch's variance.
        """
        at_origin = adjoint(pose_from_rotvec_translation([0, 0, 0, *self.centre_mm]))
        walk = np.append(0, self.room_mm) * self.lead.errors.walk_sd[5] ** 2 / (3 * _BLOCKS)
        modes = modes[:, self.nodes]
        along_mm = self.lead.steps[:, 5]
        # The errors of the steps along z, regressed on the steps themselves.
        scale = np.diff(modes[..., 5], axis=1) @ along_mm / (along_mm @ along_mm + 1e-12)
        return Uncertainty(
            step_covariances=walk[:, None, None] * np.diag(ALONG_Z),
            modes=modes @ at_origin.T,
            scale_sd=float(np.linalg.norm(scale)),
        )


def sweep_graph(
    evidence: Evidence,
    region: Region,
    known: Priors,
    shared: SharedParameters,
    first_node: int = 0,
) -> SweepGraph:
    """The factors of a sweep whose net travel is towards +z."""
    motions, length_mm = list(evidence.motions), known.length_mm
    if known.seen_scale and not motions[0].calibrated:
        motions[0] = motions[0].scaled(known.seen_scale)
    elif length_mm is not None and not motions[0].calibrated:
        steps = _whole_steps(motions[0], evidence, known)[0]
        motions[0] = motions[0].scaled(unit_for_length(steps, length_mm))
    steps, gap_sd_mm = _whole_steps(motions[0], evidence, known)
    along_mm, gaps = steps[:, 5], np.isfinite(gap_sd_mm)
    travel_mm = abs(along_mm) + 1e-6
    # A hand sways in a pause too, so a pause takes up some room.
    room_mm = np.maximum(travel_mm, 0.3 * np.average(travel_mm, weights=travel_mm))
    if abs(along_mm.sum()) < _CLEAR_NET * travel_mm.sum():
        known = replace(known, forward=None)  # the net travel's sign is as good as noise
    block_mm = max(BLOCK_RANGES * motions[0].range_mm, travel_mm.sum() / _BLOCKS)
    lead, *followers = band_evidence(motions, known.forward, block_mm)
    moves_mm = np.column_stack([lead.steps[:, 3:5], along_mm])
    start = pose_from_rotvec_translation(np.pad(moves_mm.cumsum(axis=0), ((1, 0), (3, 0))))

    nodes = first_node + np.arange(len(steps) + 1)
    half_depth_mm = float(np.sqrt(3) * region.points_mm[:, 1].std())

    blocks = travel_blocks(room_mm, block_mm)
    sensor, fan_rad = None, None if known.fan_deg is None else float(np.radians(known.fan_deg))
    if known.seen_tilts is not None:
        lead, fan_rad = beside_tilts(lead, known.seen_tilts, blocks), float(known.seen_tilts.sum())
    if known.sensor:
        sensor = match_sensor(known.sensor, lead, room_mm, known.forward, nodes, shared)
        lead, fan_rad = sensor.band, float(sensor.factor.turns[-1, 0])
    # In a fan every depth has another length, and nobody can measure just the centre's.
    length_sd_mm = np.hypot(
        known.length_sd_mm, PARAMETERS.length_depth_sd * half_depth_mm * (fan_rad or 0)
    )
    # A hand pivots on the skin or slides the way that it fans. No less length is possible.
    pivoting_mm = (fan_rad or 0) * region.centre_depth_mm
    if length_mm is not None and not known.is_crossed:
        length_mm = max(length_mm, pivoting_mm * float(np.sinc((fan_rad or 0) / (2 * np.pi))))
    if length_mm is not None and known.seen_scale and known.is_crossed:
        unit = known.seen_scale if motions[0].calibrated else 1.0
        seen_mm = np.linalg.norm(start[-1, :3, 3] * [1, 1, unit])
        if abs(seen_mm - length_mm) > _REFUTED_SD * np.hypot(length_sd_mm, known.seen_sd * seen_mm):
            length_mm = None
    calibrated_mm = None
    if length_mm is not None and motions[0].calibrated:
        found_mm = float(np.linalg.norm(start[-1, :3, 3])) + 1e-6
        allowed_mm = float(np.linalg.norm([length_sd_mm, *gap_sd_mm[gaps]]))
        lead, chance = yielding_to_length(lead, found_mm, length_mm, allowed_mm)
        if chance > 0.5:
            unit_for_length(steps, length_mm)  # refuses a sweep whose length cannot set its scale
            calibrated_mm = found_mm
    if known.seen_scale and motions[0].calibrated:
        lead = yielding_to_length(lead, 1, known.seen_scale, known.seen_sd * known.seen_scale)[0]

    hands = usual_hand(max(travel_mm.sum(), known.expected_mm), half_depth_mm, lead.motion)
    prior = find_motion_prior(lead, hands, blocks, room_mm)
    lead = replace(
        lead, errors=replace(lead.errors, bias_sd=np.append(prior.bias_sd, lead.errors.bias_sd[5]))
    )
    fan_rate = (
        np.hypot(prior.mean[0], prior.sd[0]) if fan_rad is None else fan_rad / travel_mm.sum()
    )
    if fan_rad is not None:
        prior = _freed(prior, hands[: 3 if sensor else 1], half_depth_mm)
    # A misplaced focus turns tilt into travel, and a wrong direction undoes twice the step.
    misplaced_mm = PARAMETERS.focus_sd * half_depth_mm * (1 - lead.motion.model.beam.tilt_gain)
    z_modes_mm = [
        misplaced_mm * fan_rate * along_mm,
        2 * np.sqrt(evidence.reversed_chance) * along_mm,
    ]

    ends, centre_mm = (int(nodes[0]), int(nodes[-1])), region.centre_mm
    view_spacing_mm = evidence.loops.view_spacing * travel_mm.sum()
    uneven_mm = uneven_scale_mm(lead.motion, lead.errors.unevenness) if known.seen_scale else []
    leading = band_factor(lead, nodes, centre_mm, room_mm, shared, z_modes_mm + uneven_mm)
    factors: list[Factor] = [
        leading,
        *(band_factor(band, nodes, centre_mm, room_mm, shared, uneven_mm) for band in followers),
        prior.factor(nodes, along_mm, room_mm, shared),
        *(
            revisit_factor(each, nodes, view_spacing_mm, leading.scale)
            for each in evidence.loops.revisits
        ),
    ]
    if sensor:
        factors.append(sensor.factor)
    if gaps.any():
        sd = np.where(ALONG_Z, gap_sd_mm[gaps, None], np.inf)
        guesses = np.outer(along_mm[gaps], ALONG_Z)
        factors.append(RelativePoses(successive(nodes)[gaps], guesses, sd, leading.scale))
    if length_mm is not None:
        factors.append(Length(ends, length_mm, length_sd_mm))
    if known.fan_deg is not None:
        factors.append(fan_factor(ends, known.fan_deg, known.fan_sd_deg))
    return SweepGraph(
        nodes=nodes,
        centre_mm=centre_mm,
        factors=factors,
        start=start,
        knots=nodes[_knots(room_mm, gap_sd_mm)],
        lead=lead,
        prior=prior,
        room_mm=room_mm,
        calibrated_mm=calibrated_mm,
        sensor_confirmed=bool(sensor and sensor.confirmed),
        forward=sensor.forward if sensor else known.forward,
    )


@dataclass(frozen=True, eq=False)
class Posterior:
    """One sweep's nodes, solved."""

    graph: SweepGraph
    poses: Floats
    uncertainty: Uncertainty
    converged: bool

    def mirrored(self) -> "Posterior":
        """The same sweep, made the other way along z."""
        return replace(self, poses=mirror(self.poses), uncertainty=self.uncertainty.mirrored())

    @property
    def fan_deg(self) -> float:
        """The net tilt."""
        return float(np.degrees(rotvec_translation_from_pose(self.poses[-1])[0]))

    @property
    def fan_sd_deg(self) -> float:
        """The deviation of the net tilt."""
        return float(np.degrees(np.linalg.norm(self.uncertainty.modes[:, -1, 0])))


def solve_sweep(evidence: Evidence, region: Region, known: Priors) -> Posterior:
    """The poses of a sweep by itself."""
    shared = SharedParameters()
    graph = sweep_graph(evidence, region, known, shared)
    solution = solve(graph.factors, State(graph.start, np.zeros(shared.count)))
    modes = error_modes(solution, graph.knots, float(np.linalg.norm(region.points_mm.std(axis=0))))
    return Posterior(
        graph, graph.poses(solution, graph.centre_mm), graph.uncertainty(modes), solution.converged
    )


def _whole_steps(lead: ApparentMotion, evidence: Evidence, known: Priors) -> tuple[Floats, Floats]:
    """The lead's corrected steps with a guess in each gap, and the guesses' deviations."""
    steps = corrected_steps(lead, known.forward)
    steps[:, 5], sd_mm = bridged(
        steps[:, 5], lead.measured, evidence.lapses, lead.model.curve.range_mm()
    )
    return steps, sd_mm


def _freed(prior: MotionPrior, hands: list[Hand], half_depth_mm: float) -> MotionPrior:
    """For when other evidence gives the turns about the first axes, one for each of `hands`."""
    told = np.arange(5) < len(hands)
    sway = prior.sway.copy()
    if len(hands) > 1:  # a sensor follows any sway, though the pictures took it for a motor's
        sway[told] = np.maximum(sway[told], [hand.sway for hand in hands])
    return replace(
        prior,
        sway=sway,
        mean=np.where(told, 0, prior.mean),
        sd=np.where(told, 2 / half_depth_mm, prior.sd),
    )


def _knots(room_mm: Floats, gap_sd_mm: Floats) -> Ints:
    """Nodes at even steps of travel, and on both sides of the widest gaps."""
    even = np.searchsorted(np.cumsum(room_mm), np.linspace(0, room_mm.sum(), _BLOCKS + 1)[1:-1])
    widest = sorted(runs(np.isfinite(gap_sd_mm)), key=lambda run: -gap_sd_mm[slice(*run)].sum())
    return np.unique([*even, len(room_mm), *np.ravel(widest[:_MAX_GAPS])]).astype(np.int64)
