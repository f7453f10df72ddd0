"""One of the sweeps and stills that are solved together."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.geometry import pose_from_rotvec_translation
from sonosweep.core.region import Region
from sonosweep.core.status import FrameStatus
from sonosweep.core.sweep import Sweep
from sonosweep.screen.region import find_region
from sonosweep.speckle.prepared import MIN_FRAMES, PreparedSweep
from sonosweep.speckle.repeats import find_originals
from sonosweep.tracking.measured_sweep import MeasuredSweep
from sonosweep.tracking.options import Priors, TrackingOptions
from sonosweep.tracking.parameters import PARAMETERS
from sonosweep.tracking.posterior import solve_sweep
from sonosweep.tracking.refusals import width_in_speckles
from sonosweep.tracking.views.stack import Thumbnails
from sonosweep.tracking.views.view import View, travel


@dataclass(frozen=True, eq=False)
class Still:
    """One frame of a sweep."""

    sweep: Sweep
    region: Region
    number: int


def measured_view(
    sweep: Sweep, options: TrackingOptions, may_be_still: bool
) -> MeasuredSweep | Still:
    """A clip that is frozen, or in which the probe rests, counts as its middle frame."""
    if not may_be_still:
        return MeasuredSweep.of(PreparedSweep.of(sweep), options)
    middle = len(sweep) // 2
    picture = sweep[middle : middle + 1]
    picture.mm_from_px  # noqa: B018 (asks for the pixel size before any long work)
    still = Still(sweep, find_region(picture), middle)
    if len(np.unique(find_originals(sweep.frames, still.region))) < MIN_FRAMES:
        return still
    moving = MeasuredSweep.of(PreparedSweep.of(sweep), options)
    return moving if moving.evidence.lead.travels else replace(still, region=moving.region)


@dataclass(frozen=True, eq=False)
class Member:
    """A sweep or a still, and its `view`."""

    source: MeasuredSweep | Still
    view: View

    @classmethod
    def of(cls, source: MeasuredSweep | Still, side_mm: float) -> "Member":
        if isinstance(source, Still):
            numbers = np.array([source.number])
            return cls(
                source,
                View.of_still(Thumbnails.of(source.sweep.frames, numbers, source.region, side_mm)),
            )
        lead, region = source.evidence.lead, source.region
        known = source.known
        if not source.has_scale:
            known = replace(
                known, seen_scale=PARAMETERS.speckle_lasts / width_in_speckles(lead.model)
            )
        alone = solve_sweep(source.evidence, region, known)
        view = View.of_sweep(
            Thumbnails.of(source.sweep.frames, source.prepared.numbers, region, side_mm),
            alone.poses @ pose_from_rotvec_translation([0, 0, 0, *region.centre_mm]),
            np.array(lead.measured.status) != FrameStatus.NO_CONTACT,
        )
        return cls(source, view)

    @property
    def numbers(self) -> Ints:
        """The frame of each node."""
        source = self.source
        return np.array([source.number]) if isinstance(source, Still) else source.prepared.numbers

    def as_seen(self, poses: Floats, is_crossed: bool) -> Priors:
        """What is known of a sweep, once other views have put its nodes about here."""
        assert isinstance(self.source, MeasuredSweep)
        lead, (along_mm, fans) = self.source.evidence.lead, travel(poses).T
        linked = lead.measured.linked
        scale = abs(np.diff(along_mm)[linked]).sum() / abs(lead.steps[linked, 5]).sum()
        tilts = np.diff(fans) if is_crossed else None
        return replace(self.source.known, seen_scale=float(scale), seen_tilts=tilts)
