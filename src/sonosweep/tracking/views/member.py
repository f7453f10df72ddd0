"""One of the sweeps and stills that are solved together."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.errors import InputError
from sonosweep.core.geometry import pose_from_rotvec_translation
from sonosweep.core.region import Region
from sonosweep.core.sharing import Shareable
from sonosweep.core.status import FrameStatus
from sonosweep.core.sweep import Sweep
from sonosweep.screen.region import find_region
from sonosweep.speckle.prepared import MIN_FRAMES, PreparedSweep
from sonosweep.speckle.repeats import find_originals
from sonosweep.tracking.measured_sweep import MeasuredSweep
from sonosweep.tracking.noise_estimation import steady_sd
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
        if len(sweep) == 1:
            raise InputError("It is a still picture.", "Give a still with --cross FILE.")
        return MeasuredSweep.of(PreparedSweep.of(sweep), options)
    middle = len(sweep) // 2
    picture = sweep[middle : middle + 1]
    picture.mm_from_px  # noqa: B018 (asks for the pixel size before any long work)
    region = find_region(picture)
    still = Still(sweep, replace(region, mask=Shareable(picture.frames, region).mask(0)), middle)
    if len(np.unique(find_originals(sweep.frames, still.region))) < MIN_FRAMES:
        return still
    moving = MeasuredSweep.of(PreparedSweep.of(sweep), options)
    return moving if moving.evidence.lead.travels else replace(still, region=moving.region)


@dataclass(frozen=True, eq=False)
class Member:
    """A sweep or a still, its `view`, and its `name` in messages.

    `steady_sd` is its lead band's steady error, and `beam_share` the distance over which its
    speckle lasts, as a share of its length.
    """

    source: MeasuredSweep | Still
    view: View
    name: str
    steady_sd: float = 0.0
    beam_share: float = 0.0

    @classmethod
    def of(cls, source: MeasuredSweep | Still, side_mm: float, name: str) -> "Member":
        frames, region = source.sweep.frames, source.region
        if isinstance(source, Still):
            thumbnail = Thumbnails.of(frames, np.array([source.number]), region, side_mm)
            return cls(source, View.of_still(thumbnail), name)
        lead, known = source.evidence.lead, source.known
        width = width_in_speckles(lead.model)
        if not source.has_scale:
            known = replace(known, seen_scale=PARAMETERS.speckle_lasts / width)
        alone = solve_sweep(source.evidence, region, known)
        view = View.of_sweep(
            Thumbnails.of(frames, source.prepared.numbers, region, side_mm),
            alone.poses @ pose_from_rotvec_translation([0, 0, 0, *region.centre_mm]),
            np.array(lead.measured.status) != FrameStatus.NO_CONTACT,
        )
        lasts = width * np.sqrt(np.prod(lead.model.speckle_size_mm))
        beam_share = float(lasts / (np.ptp(lead.steps[:, 5].cumsum()) + lasts))
        return cls(source, view, name, steady_sd(alone.graph.lead.errors.unevenness), beam_share)

    @property
    def has_scale(self) -> bool:
        return isinstance(self.source, MeasuredSweep) and self.source.has_scale

    @property
    def numbers(self) -> Ints:
        """The frame of each node."""
        source = self.source
        return np.array([source.number]) if isinstance(source, Still) else source.prepared.numbers

    def as_seen(self, poses: Floats, is_crossed: bool, scale_sd: float) -> Priors:
        """What is known of a sweep, once other views have put its nodes about here."""
        assert isinstance(self.source, MeasuredSweep)
        lead, (along_mm, fans) = self.source.evidence.lead, travel(poses).T
        linked = lead.measured.linked
        scale = abs(np.diff(along_mm)[linked]).sum() / abs(lead.steps[linked, 5]).sum()
        tilts = np.diff(fans) if is_crossed else None
        return replace(
            self.source.known, seen_scale=float(scale), seen_sd=scale_sd, seen_tilts=tilts
        )
