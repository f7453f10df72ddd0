"""A calibrated probe: its models, the settings at which they hold, and how well they fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.display import Displayed
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding
from sonosweep.core.region import Region
from sonosweep.core.sweep import Sweep
from sonosweep.probe.model import SpeckleModel
from sonosweep.probe.psd import PsdModel

_SPACING_TOLERANCE = 0.01


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """Errors on stretches that were tracked with a model fitted to the rest.

    `drift_percent` is the mean position error over the path's length, where poses are known.
    `length_error_percent` is the RMS error of the distance between a stretch's ends.
    """

    stretches: int
    drift_percent: float | None
    length_error_percent: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    """`misfit` is the RMS difference between the curve and the `observed` mean correlations, whose
    rows are (depth, distance, correlation). `delays` has each tracked scan's delay in frames."""

    source: str
    frames: int
    travel_mm: float
    misfit: float
    observed: Floats
    delays: tuple[float, ...] = ()
    held_out: HeldOut | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Probe(Displayed):
    """What `calibrate` learns. It holds for one probe at one depth, focus and frequency.

    `plot()` shows the decorrelation curves beside what was observed.

    Attributes
    ----------
    frame_shape, spacing_mm
        The rows and columns, and the pixel size (x, y), of the calibration's scans.
    face_mm
        The middle of the scanned region's top edge.
    fit
        What the models were fitted to, and how well.
    model
        The model of the default method.
    psd
        That of the published methods, or None where the scans sampled too few distances.
    findings
        What is doubtful about the calibration.
    transducer
        What the scans' DICOM files said of it.
    sensor_axes
        How an orientation sensor sits on it, if one does.

    Examples
    --------
    >>> from sonosweep.simulation import stepped_path
    >>> phantom = sonosweep.simulate(stepped_path(60, 0.1), rng=0).sweep
    >>> probe = sonosweep.calibrate(phantom, step_mm=0.1)
    >>> probe.frame_shape
    (200, 200)
    """

    frame_shape: tuple[int, int]
    spacing_mm: tuple[float, float]
    face_mm: tuple[float, float]
    fit: Fit
    model: SpeckleModel
    psd: PsdModel | None
    findings: tuple[Finding, ...] = ()
    transducer: Mapping[str, str] = field(default_factory=dict)
    sensor_axes: str | None = None

    @property
    def range_mm(self) -> tuple[float, float]:
        """The least and the greatest distance between two frames that can be measured."""
        return self.model.curve.range_mm()

    @property
    def max_step_mm(self) -> float:
        """The greatest step between frames at which lengths keep their accuracy."""
        return self.model.curve.safe_step_mm()

    def suits(self, sweep: Sweep) -> bool:
        """Whether a sweep has the calibration's transducer, frame size and pixel size."""
        try:
            self.require_settings(sweep)
        except InputError:
            return False
        return True

    def require_settings(self, sweep: Sweep) -> None:
        """Refuse a sweep from another transducer, or of another frame size or pixel size."""
        if differs := other_transducer(transducer_of(sweep), self.transducer):
            raise InputError(
                f"The sweep is from another transducer than the calibration: {differs}.",
                hint="Calibrate this transducer, or give --length alone. If it is the same one, "
                "pass --same-settings.",
            )
        shape, spacing_mm = sweep.shape, sweep.mm_from_px.diagonal()
        if shape != self.frame_shape or not np.allclose(
            spacing_mm, self.spacing_mm, _SPACING_TOLERANCE, 0
        ):
            raise InputError(
                f"The sweep has {describe(shape, spacing_mm)}, but the probe was calibrated with "
                f"{describe(self.frame_shape, np.array(self.spacing_mm))}.",
                hint="Calibrate at the sweep's settings. If probe, depth, focus and frequency are "
                "the same and only the picture was cut or resized, pass --same-settings.",
            )

    def model_for(self, region: Region) -> SpeckleModel:
        """The model in the frame space of a sweep, whose margins may differ from the scans'."""
        beam, top_mm = self.model.beam, face_mm(region)[1]
        if beam.apex_mm and region.apex_mm:
            # Upside down, a fan's apex lies a whole picture below its top edge.
            half_mm = region.centre_mm[1] - top_mm
            below = (
                beam.apex_mm[1] - self.face_mm[1] > half_mm,
                region.apex_mm[1] - top_mm > half_mm,
            )
            if below[0] != below[1]:
                raise InputError(
                    "The sweep's fan is the other way up from the calibration's.",
                    hint="Calibrate with the picture shown as in the sweep.",
                )
        if region.mask.shape == self.frame_shape:
            return self.model
        return self.model.shifted(*np.subtract(face_mm(region), self.face_mm))

    def _brief(self) -> str:
        return f"for {describe(self.frame_shape, np.array(self.spacing_mm))}"

    def _rows(self) -> list[tuple[str, object]]:
        rows: list[tuple[str, object]] = [
            ("Measures", "frames {:.2f} to {:.2f} mm apart".format(*self.range_mm)),
            ("Calibrated on", f"{self.fit.frames} frames over {self.fit.travel_mm:.1f} mm"),
        ]
        if held := self.fit.held_out:
            rows.append(("Held-out length error", f"{held.length_error_percent:.1f}%"))
        return rows


def transducer_of(sweep: Sweep) -> dict[str, str]:
    """What a sweep's file says of its transducer."""
    return dict(sweep.source.transducer) if sweep.source else {}


def other_transducer(one: Mapping[str, str], other: Mapping[str, str]) -> str:
    """How two transducers differ in what both files state; empty if they do not.

    >>> other_transducer({"name": "L12-5", "scanner": "A"}, {"name": "C5-1"})
    'its name is L12-5, not C5-1'
    """
    keys = [key for key in one if key in other and one[key].casefold() != other[key].casefold()]
    return "; ".join(f"its {key} is {one[key]}, not {other[key]}" for key in keys)


def face_mm(region: Region) -> tuple[float, float]:
    """The middle of the top edge of the region's box, in frame space."""
    left, top, right, _ = region.box_px
    x, y = region.mm_from_px @ [(left + right - 1) / 2, top]
    return float(x), float(y)


def describe(shape: tuple[int, int], spacing_mm: Floats) -> str:
    """A frame's size in words."""
    return f"{shape[1]} x {shape[0]} pixels of {spacing_mm[0]:.4g} x {spacing_mm[1]:.4g} mm"
