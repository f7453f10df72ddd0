"""What the user knows about a sweep's motion."""

from dataclasses import dataclass
from typing import Literal

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError, require_positive
from sonosweep.core.orientation import OrientationLog, sensor_from_frame
from sonosweep.probe.probe import Probe
from sonosweep.tracking.sensor import SensorRecord

Method = Literal["joint", "psd", "sr", "nn"]
Direction = Literal["forward", "backward"]

_LENGTH_SD_SHARE = 0.05
_LONGEST_MM = 5000.0
_FAN_SD_DEG, _FAN_SD_SHARE, _WIDEST_FAN_DEG = 2.0, 0.1, 150.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Priors:
    """The stated motion as the graph takes it.

    `forward` says whether the probe went towards +z, if that is known. `expected_mm` is the travel
    of the whole sweep, where the evidence is only of a part. Other views, whose own factors hold
    the evidence, tell `seen_scale`, the millimetres in a unit of the lead band, to about the share
    `seen_sd`. If they cross, they tell `seen_tilts` too, that of each step in radians.
    """

    length_mm: float | None = None
    length_sd_mm: float = 0.0
    fan_deg: float | None = None
    fan_sd_deg: float = 0.0
    forward: bool | None = None
    expected_mm: float = 0.0
    sensor: SensorRecord | None = None
    seen_scale: float | None = None
    seen_sd: float = 0.0
    seen_tilts: Floats | None = None

    @property
    def is_crossed(self) -> bool:
        return self.seen_tilts is not None

    @property
    def measures_scale(self) -> bool:
        """Whether anything but the speckle tells the sweep's size."""
        return self.length_mm is not None or self.is_crossed


@dataclass(frozen=True, kw_only=True)
class TrackingOptions:
    """What gives a sweep its size, its tilt and its sense along z.

    With `has_other_views`, they may give the scale.
    """

    probe: Probe | None = None
    length_mm: float | None = None
    length_sd_mm: float | None = None
    fan_deg: float | None = None
    fan_sd_deg: float | None = None
    orientation: OrientationLog | None = None
    sensor_axes: str | None = None
    direction: Direction | None = None
    has_other_views: bool = False

    def __post_init__(self) -> None:
        if self.probe is None and self.length_mm is None and not self.has_other_views:
            raise InputError(
                "Nothing gives the elevation scale: speckle tells distance only in beam widths.",
                hint="Give a view that crosses the sweep with --cross FILE, a calibration with "
                "--probe probe.json (see `sonosweep calibrate`), the sweep's length with --length "
                "MM, or a tracker's poses with --poses FILE.",
            )
        if (
            self.length_mm is not None
            and require_positive(self.length_mm, "--length") > _LONGEST_MM
        ):
            raise InputError(
                f"A sweep of {self.length_mm:g} mm is not plausible.", "Give millimetres."
            )
        if self.fan_deg is not None and not abs(self.fan_deg) <= _WIDEST_FAN_DEG:
            raise InputError(
                f"A fan of {self.fan_deg:g} degrees is not plausible.",
                f"Give at most {_WIDEST_FAN_DEG:g}.",
            )
        for name, value, sd in (
            ("--length", self.length_mm, self.length_sd_mm),
            ("--fan", self.fan_deg, self.fan_sd_deg),
        ):
            if sd is not None:
                require_positive(sd, f"{name}-sd")
                if value is None:
                    raise InputError(f"{name}-sd needs {name}.")
        if self.sensor_axes is not None:
            sensor_from_frame(self.sensor_axes)
        if self.orientation is None and self.sensor_axes is not None:
            raise InputError("--sensor-axes needs --orientation.")
        if self.orientation is not None and not self.axes:
            raise InputError(
                "Nothing says how the orientation sensor sits on the probe.",
                hint="Give --sensor-axes: its axes along the picture's rows, down its columns and "
                "into it, such as y,-z,-x.",
            )
        if self.direction not in (None, "forward", "backward"):
            raise InputError(f"The direction is forward or backward; got {self.direction!r}.")

    @property
    def axes(self) -> str:
        """The sensor's axes as given, or as the probe file holds them; empty if neither does."""
        return self.sensor_axes or (self.probe.sensor_axes if self.probe else None) or ""

    @property
    def priors(self) -> Priors:
        """With the default deviations filled in."""
        return Priors(
            length_mm=self.length_mm,
            length_sd_mm=self.length_sd_mm or _LENGTH_SD_SHARE * (self.length_mm or 0),
            fan_deg=self.fan_deg,
            fan_sd_deg=self.fan_sd_deg or max(_FAN_SD_DEG, _FAN_SD_SHARE * abs(self.fan_deg or 0)),
            forward=None if self.direction is None else self.direction == "forward",
        )
