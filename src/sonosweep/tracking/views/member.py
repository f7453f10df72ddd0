"""One of the sweeps and stills that are solved together."""

from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.arrays import Bytes, Floats, Ints
from sonosweep.core.errors import InputError
from sonosweep.core.geometry import pose_from_rotvec_translation
from sonosweep.core.region import Region
from sonosweep.core.sharing import Shareable
from sonosweep.core.status import FrameStatus
from sonosweep.core.sweep import Sweep
from sonosweep.screen.region import find_region
from sonosweep.speckle.prepared import MIN_FRAMES, PreparedSweep
from sonosweep.speckle.repeats import is_repeat
from sonosweep.tracking.measured_sweep import MeasuredSweep
from sonosweep.tracking.noise_estimation import steady_sd
from sonosweep.tracking.options import Priors, TrackingOptions
from sonosweep.tracking.parameters import PARAMETERS
from sonosweep.tracking.posterior import solve_sweep
from sonosweep.tracking.refusals import width_in_speckles
from sonosweep.tracking.views.stack import Thumbnails
from sonosweep.tracking.views.view import View, steps_of


@dataclass(frozen=True, eq=False)
class Source:
    """The frames of a view's nodes, and what was `measured` in them. A still has one node."""

    sweep: Sweep
    region: Region
    numbers: Ints
    measured: MeasuredSweep | None = None


def measured_view(sweep: Sweep, options: TrackingOptions, may_be_still: bool) -> Source:
    """A clip that is frozen, or in which the probe rests, counts as its middle frame."""
    if may_be_still:
        sweep.mm_from_px  # noqa: B018 (asks for the pixel size before any long work)
        still = _middle_frame(sweep)
        if _is_frozen(sweep.frames, still.region):
            return still
    elif len(sweep) == 1:
        raise InputError("It is a still picture.", "Give a still with --cross FILE.")
    measured = MeasuredSweep.of(PreparedSweep.of(sweep), options)
    if may_be_still and not measured.evidence.lead.travels:
        return _middle_frame(sweep, measured.region)
    return Source(sweep, measured.region, measured.prepared.numbers, measured)


def _middle_frame(sweep: Sweep, region: Region | None = None) -> Source:
    """That frame less its text, within the clip's region or else its own."""
    middle = len(sweep) // 2
    picture = sweep[middle : middle + 1]
    region = region or find_region(picture)
    mask = Shareable(picture.frames, region).mask(0)
    return Source(sweep, replace(region, mask=mask), np.array([middle]))


def _is_frozen(frames: Bytes, region: Region) -> bool:
    """Whether they show too few pictures to track. A clip that moves tells in its first frames."""
    pictures: list[Bytes] = []
    for frame in frames:
        if not any(is_repeat(frame, each, region) for each in pictures):
            pictures.append(frame)
        if len(pictures) == MIN_FRAMES:
            return False
    return True


@dataclass(frozen=True, eq=False)
class Member:
    """A sweep or a still, its `view`, and its `name` in messages.

    `steady_sd` is its lead band's steady error, and `beam_share` the distance over which its
    speckle lasts, as a share of its length.
    """

    source: Source
    view: View
    name: str
    steady_sd: float = 0.0
    beam_share: float = 0.0

    @classmethod
    def of(cls, source: Source, side_mm: float, name: str) -> "Member":
        region, measured = source.region, source.measured
        thumbnails = Thumbnails.of(source.sweep.frames, source.numbers, region, side_mm)
        if not measured:
            return cls(source, View.of_still(thumbnails), name)
        lead, known = measured.evidence.lead, measured.known
        width = width_in_speckles(lead.model)
        if not measured.has_scale:
            known = replace(known, seen_scale=PARAMETERS.speckle_lasts / width)
        alone = solve_sweep(measured.evidence, region, known)
        view = View.of_sweep(
            thumbnails,
            alone.poses @ pose_from_rotvec_translation([0, 0, 0, *region.centre_mm]),
            np.array(lead.measured.status) != FrameStatus.NO_CONTACT,
        )
        lasts = width * np.sqrt(np.prod(lead.model.speckle_size_mm))
        beam_share = float(lasts / (np.ptp(lead.steps[:, 5].cumsum()) + lasts))
        return cls(source, view, name, steady_sd(alone.graph.lead.errors.unevenness), beam_share)

    @property
    def has_scale(self) -> bool:
        return bool(self.source.measured and self.source.measured.has_scale)

    def as_seen(self, poses: Floats, is_crossed: bool, scale_sd: float) -> Priors:
        """What is known of a sweep, once other views have put its nodes about here."""
        measured, steps = self.source.measured, steps_of(poses)
        assert measured
        lead = measured.evidence.lead
        linked = lead.measured.linked
        scale = abs(steps[linked, 5]).sum() / abs(lead.steps[linked, 5]).sum()
        tilts = steps[:, 0] if is_crossed else None
        return replace(measured.known, seen_scale=float(scale), seen_sd=scale_sd, seen_tilts=tilts)
