"""The options that several jobs share.

Each group is a dataclass, in which it travels, and a TypedDict of the keywords that make it. An
option is also a flag in `cli/options.py` and a column in `io/batch/manifest.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypedDict

from sonosweep.core.arguments import PathName, take
from sonosweep.core.errors import InputError, require_positive
from sonosweep.core.spelling import flag_name
from sonosweep.io.orientation import read_orientation
from sonosweep.probe.probe import Probe
from sonosweep.tracking.options import Direction, Method, TrackingOptions
from sonosweep.volume.compounder import Blending, Interpolation, Mode
from sonosweep.workflows.inputs import SweepSource, as_list, as_probe
from sonosweep.workflows.reference import Reference

Format = Literal["nrrd", "nii.gz", "mha"]
# Where there are several sweeps, these may be lists with a value for each.
Numbers: TypeAlias = float | Sequence[float | None] | None
Directions: TypeAlias = Direction | Sequence[Direction | None] | None
Logs: TypeAlias = PathName | Sequence[PathName | None] | None
Views: TypeAlias = SweepSource | Sequence[SweepSource] | None
# Each of those options, and the option with which its lone value goes to further sweeps too.
_OF_EACH_SWEEP = {
    "length_mm": "",
    "length_sd_mm": "length_mm",
    "fan_deg": "",
    "fan_sd_deg": "fan_deg",
    "orientation": "",
    "sensor_axes": "orientation",
    "direction": "",
}


@dataclass(frozen=True, kw_only=True)
class MotionEvidence:
    """What the user knows about the probe's motion. `track` describes each field."""

    probe: Probe | PathName | None = None
    length_mm: Numbers = None
    length_sd_mm: Numbers = None
    cross: Views = None
    fan_deg: Numbers = None
    fan_sd_deg: Numbers = None
    orientation: Logs = None
    sensor_axes: str | None = None
    direction: Directions = None
    method: Method = "joint"
    same_settings: bool = False
    reference: Reference = None

    @property
    def views(self) -> list[SweepSource]:
        """The clips and stills of `cross`."""
        return [] if self.cross is None else as_list(self.cross)

    @property
    def gives_scale(self) -> bool:
        """Whether a sweep can be tracked with it."""
        return self.probe is not None or self.length_mm is not None or bool(self.views)

    @property
    def bears_on_tracking(self) -> bool:
        """Whether any of it is lost on a sweep that has poses already."""
        return bool(self.views) or replace(self, reference=None, cross=None) != MotionEvidence()

    def for_each(self, count: int, *, lone_is_shared: bool = False) -> list["MotionEvidence"]:
        """That of each of several sweeps. A lone value is the first's, or else that of them all."""
        each: list[dict[str, Any]] = [{} for _ in range(count)]
        for name, needed in _OF_EACH_SWEEP.items():
            values = [None] if getattr(self, name) is None else as_list(getattr(self, name))
            if len(values) not in (1, count):
                raise InputError(
                    f"There are {len(values)} values of --{flag_name(name)}, and not {count}.",
                    hint="Give one for each sweep, in the same order.",
                )
            if len(values) == 1:
                wanted = [lone_is_shared or own.get(needed) is not None for own in each[1:]]
                values += [values[0] if is_wanted else None for is_wanted in wanted]
            for own, value in zip(each, values, strict=True):
                own[name] = value
        return [replace(self, **own) for own in each]

    def tracking_options(self, has_other_views: bool = False) -> TrackingOptions:
        """The fields of the same names for one sweep, with files read."""
        own = vars(self.for_each(1)[0])
        log = None if own["orientation"] is None else read_orientation(own["orientation"])
        read = {"probe": as_probe(self.probe), "orientation": log}
        return take(TrackingOptions, own | read | {"has_other_views": has_other_views})


class MotionKeywords(TypedDict, total=False):
    """Those that `live` takes too."""

    length_mm: Numbers
    length_sd_mm: Numbers
    fan_deg: Numbers
    fan_sd_deg: Numbers
    direction: Directions
    method: Method
    same_settings: bool


class TrackKeywords(MotionKeywords, total=False):
    """All but the probe, which `track` takes by position."""

    cross: Views
    orientation: Logs
    sensor_axes: str | None
    reference: Reference


class EvidenceKeywords(TrackKeywords, total=False):
    probe: Probe | PathName | None


@dataclass(frozen=True, kw_only=True)
class VolumeOptions:
    """What to make of the frames. `reconstruct` describes each field."""

    voxel_mm: float | None = None
    blending: Blending = field(default_factory=Blending)
    world_axes: bool = False
    coverage: bool = False
    format: Format = "nrrd"

    def __post_init__(self) -> None:
        if self.voxel_mm is not None:
            require_positive(self.voxel_mm, "The voxel size")


class VolumeKeywords(TypedDict, total=False):
    voxel_mm: float | None
    blending: Blending | None
    world_axes: bool
    coverage: bool
    format: Format


class BlendingKeywords(TypedDict, total=False):
    mode: Mode
    interpolation: Interpolation
    max_gap_mm: float
    weighted: bool
    position_sd: bool
