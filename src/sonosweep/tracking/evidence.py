"""All that a sweep's pixels say about its motion, band by band."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.region import Region
from sonosweep.probe.model import SpeckleModel
from sonosweep.speckle.bands import COARSE_ACROSS_PX, Band
from sonosweep.speckle.measurements import PairMeasurements
from sonosweep.speckle.prepared import PreparedSweep
from sonosweep.tracking.apparent import ApparentMotion, find_apparent_motion
from sonosweep.tracking.bridging import bridged
from sonosweep.tracking.initialize.curve import first_guess
from sonosweep.tracking.initialize.loops import Loops, find_loops
from sonosweep.tracking.initialize.reversals import find_course
from sonosweep.tracking.noise_estimation import BLOCK_RANGES, estimate_errors
from sonosweep.tracking.refusals import require_echoes, require_links, require_one_scale

_LIVE_EFFORT = 5000
_MOSTLY_LINKED = 0.5
_EVEN = 0.025  # the unevenness below which no coarse band adds anything


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence:
    """The apparent `motions` of the bands, with their net travel towards +z.

    The first leads: it is the finest that follows the clip. `reversed_chance` is the chance that
    each step truly points the other way, and `lapses` are the steps' durations.
    """

    motions: tuple[ApparentMotion, ...]
    reversed_chance: Floats
    lapses: Floats
    loops: Loops = Loops()  # noqa: RUF009 (it is frozen)

    @property
    def lead(self) -> ApparentMotion:
        return self.motions[0]

    @classmethod
    def of_band(cls, measured: PairMeasurements, model: SpeckleModel, lapses: Floats) -> "Evidence":
        """The evidence of one calibrated band alone, quickly enough for a stream."""
        start_mm, reversed_chance = first_course(measured, model)
        lead = _forwards(find_apparent_motion(measured, model, True, start_mm, _LIVE_EFFORT))
        return cls(motions=(lead,), reversed_chance=reversed_chance, lapses=lapses)


def band_of(model: SpeckleModel, region: Region) -> Band:
    """The band in which a model was learned."""
    return Band(
        region, model.speckle_size_mm, persistence=model.persistence, as_version_1=model.own_peaks
    )


def first_course(measured: PairMeasurements, model: SpeckleModel) -> tuple[Floats, Floats]:
    """Signed steps along z from the pairs' typical correlations, and each sign's chance to err."""
    course = find_course(measured, _typical_mm(measured, model), model.curve.range_mm()[0])
    return np.diff(course.positions_mm), course.reversed_chance


def gather_evidence(
    prepared: PreparedSweep, model: SpeckleModel | None, coarse: bool = True
) -> Evidence:
    """Measure the speckle, under a calibration's `model` if there is one, and then the anatomy."""
    band = prepared.fitted(band_of(model, prepared.region) if model else prepared.speckle_band())
    measured, calibrated = prepared.measure(band), model is not None
    require_echoes(measured)
    others = [Band.coarse(prepared.region, across) for across in COARSE_ACROSS_PX if coarse]
    if measured.linked_share < _MOSTLY_LINKED and others and not calibrated:
        band = prepared.fitted(others.pop(0))  # the speckle is gone, but the anatomy may last
        measured = prepared.measure(band)
    require_links(measured)
    require_one_scale(prepared, measured)
    model = model or first_guess(measured, band)

    start_mm, reversed_chance = first_course(measured, model)
    start_mm = bridged(start_mm, measured, prepared.lapses, model.curve.range_mm())[0]
    loops = find_loops(prepared, measured, start_mm, model.curve.range_mm()[1])
    start_mm, reversed_chance = loops.turned(start_mm, reversed_chance, measured.linked)
    lead = _forwards(find_apparent_motion(measured, model, calibrated, start_mm))
    evidence = Evidence(
        motions=(lead,), reversed_chance=reversed_chance, lapses=prepared.lapses, loops=loops
    )
    if (
        measured.linked.all()
        and estimate_errors(lead, BLOCK_RANGES * lead.range_mm).unevenness < _EVEN
    ):
        return evidence
    lead_mm = bridged(lead.steps[:, 5], measured, prepared.lapses, lead.model.curve.range_mm())[0]
    followers = (_follower(prepared, each, lead, lead_mm) for each in others if each.has_patches)
    return replace(evidence, motions=(lead, *filter(None, followers)))


def _forwards(motion: ApparentMotion) -> ApparentMotion:
    return motion if motion.steps[:, 5].sum() >= 0 else motion.scaled(-1)


def _typical_mm(measured: PairMeasurements, model: SpeckleModel) -> Floats:
    """Each pair's distance at a depth of the upper tercile, where its typical correlation is."""
    curve = model.curve
    ranks = np.argsort(curve.correlation(curve.range_mm()[1] / 3, curve.depths_mm))
    return curve.distance_mm(measured.typical, curve.depths_mm[ranks[2 * len(ranks) // 3]])


def _follower(
    prepared: PreparedSweep, band: Band, lead: ApparentMotion, lead_mm: Floats
) -> ApparentMotion | None:
    """A coarser band's motion, solved from the lead's steps; None if it sees too little."""
    measured = prepared.measure(band := prepared.fitted(band))
    if (measured.linked & lead.measured.linked).mean() < _MOSTLY_LINKED:
        return None
    model, near = first_guess(measured, band), measured.nearest & measured.measurable
    apart_mm = abs(np.diff(np.append(0, np.cumsum(lead_mm))[measured.pairs[near]])).sum()
    start = lead_mm * _typical_mm(measured, model)[near].sum() / (apart_mm + 1e-9)
    return find_apparent_motion(measured, model, False, start)
