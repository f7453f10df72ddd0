"""The frames of one clip, with what is known about them."""

from dataclasses import dataclass, field, replace
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sonosweep.core.arrays import Bools, Bytes, Floats
from sonosweep.core.display import ArrayBacked, Displayed
from sonosweep.core.errors import InputError, require_positive
from sonosweep.core.findings import Finding, select_findings
from sonosweep.core.flow import Flow
from sonosweep.core.trajectory import Trajectory

Box = tuple[int, int, int, int]  # left, top, right, bottom; the last two are just outside


def overlap(a: Box, b: Box) -> Box | None:
    """The pixels that two boxes share, or None."""
    box = max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
    return box if box[0] < box[2] and box[1] < box[3] else None


@dataclass(frozen=True, slots=True)
class Pane:
    """A part of the screen that shows a 2D scan, and its own pixel size (x, y)."""

    box_px: Box
    spacing_mm: tuple[float, float]

    def holds(self, box_px: Box) -> bool:
        """Whether a box lies wholly inside the pane."""
        return overlap(self.box_px, box_px) == tuple(box_px)


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """What a sweep's file holds. It has no file name, since that may name the patient.

    `numbers` are the frames that were read, out of `count`. `pixel_aspect` is a pixel's width over
    its height, or None where that is unknown (RF lines). `needs_config` says that the file carries
    poses which cannot be used without their calibration. `header_from_index` is the 4 x 4 matrix
    of an NRRD, NIfTI or MetaImage file, in whose space viewers save labels, and `orientation` is
    PLUS's name for the way that the frames were stored. `transducer` holds what DICOM says of the
    probe, each fact with its name.
    """

    format: str
    numbers: range
    count: int
    panes: tuple[Pane, ...] = ()
    pixel_aspect: float | None = 1.0
    needs_config: bool = False
    header_from_index: Floats | None = field(default=None, compare=False, repr=False)
    orientation: str = "MF"
    transducer: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Sweep(ArrayBacked, Displayed):
    """The grey frames of one clip, as a viewer shows them.

    `np.asarray(sweep)` gives the frames. A slice gives a `Sweep` with those frames' times, poses
    and numbers in the file; any other index gives an array. `plot()` shows a few frames, without
    their text and without what lies outside the scanned region.

    Parameters
    ----------
    frames
        (frames, rows, cols). Another type than uint8 is scaled to it, all frames alike. Grey level
        0 means no echo or unknown, so readers put it in the place of colour overlays.
    spacing_mm
        The pixel size (x, y), or one number for both.
    shear_mm
        How far x moves with each row.
    times_s
        The time of each frame.
    tracked
        The poses that the file carries.
    window_px
        Left, top, right and bottom (the last two just outside) of the box in which to look for the
        scanned region.
    mask
        The scanned region itself. Neither it nor `window_px` moves the origin of frame space.
    flow
        The colour flow, or None without any. `flow[n]` is that of a frame, and `np.asarray(flow)`
        that of all: from -127 to 127, positive for red and yellow, negative for blue and green, and
        0 where there is none. The size is the colour's brightness, and no velocity.
    findings
        What is doubtful about the file.
    source
        What the file holds.

    Raises
    ------
    InputError
        If the frames are not a stack of finite numbers, or the rest does not match them.

    Examples
    --------
    >>> sweep = Sweep(np.zeros((30, 4, 6), np.uint8), (0.25, 0.5), times_s=np.arange(30) / 10)
    >>> sweep[5:20]
    <Sweep: 15 frames of 6 x 4 pixels of 0.25 x 0.5 mm>
    >>> float(sweep[5:20].times_s[0]), np.asarray(sweep).shape
    (0.5, (30, 4, 6))
    >>> sweep.mm_from_px @ [2, 8]
    array([0.5, 4. ])
    """

    frames: Bytes
    spacing_mm: tuple[float, float] | None
    shear_mm: float
    times_s: Floats | None
    tracked: Trajectory | None
    window_px: Box | None
    mask: Bools | None
    flow: Flow | None
    findings: tuple[Finding, ...]
    source: Source | None

    def __init__(
        self,
        frames: ArrayLike,
        spacing_mm: ArrayLike | None = None,
        *,
        shear_mm: float = 0.0,
        times_s: ArrayLike | None = None,
        tracked: Trajectory | None = None,
        window_px: Box | None = None,
        mask: ArrayLike | None = None,
        flow: Flow | ArrayLike | None = None,
        findings: tuple[Finding, ...] = (),
        source: Source | None = None,
    ) -> None:
        vars(self).update(
            frames=_as_bytes(frames),
            spacing_mm=None if spacing_mm is None else as_spacing(spacing_mm),
            shear_mm=float(shear_mm),
            times_s=None if times_s is None else np.asarray(times_s, dtype=float),
            tracked=tracked,
            window_px=window_px,
            mask=None if mask is None else np.asarray(mask, dtype=bool),
            flow=flow if isinstance(flow, Flow | None) else Flow.of(flow),
            findings=findings,
            source=source,
        )
        for name, values in (("times", self.times_s), ("poses", self.tracked)):
            if values is not None and len(values) != len(self):
                raise InputError(f"There are {len(values)} {name} for {len(self)} frames.")
        if self.mask is not None and (self.mask.shape != self.shape or not self.mask.any()):
            raise InputError(
                f"The region's mask is empty or has shape {self.mask.shape}, not {self.shape}.",
                hint="Give a picture of one frame's size that is white where the echoes are.",
            )

    @overload
    def __getitem__(self, index: slice) -> "Sweep": ...
    @overload
    def __getitem__(self, index: SupportsIndex | tuple[Any, ...] | ArrayLike) -> NDArray[Any]: ...
    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self.frames[index]
        numbers = self._chosen(index)
        return replace(
            self,
            frames=self.frames[index],
            times_s=None if self.times_s is None else self.times_s[index],
            tracked=self.tracked and self.tracked[index],
            flow=self.flow and self.flow[index].within(self.flow.where),
            findings=select_findings(self.findings, numbers),
            source=self.source and replace(self.source, numbers=self.source.numbers[index]),
        )

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of a frame."""
        return self.frames.shape[1], self.frames.shape[2]

    @property
    def mm_from_px(self) -> Floats:
        """The 2 x 2 matrix from (col, row) to frame space."""
        if self.spacing_mm is None:
            raise InputError("The sweep does not record its pixel size.", hint=self.spacing_advice)
        return np.array([[self.spacing_mm[0], self.shear_mm], [0.0, self.spacing_mm[1]]])

    @property
    def pixel_aspect(self) -> float | None:
        """A pixel's width over its height, which a file may record without their size."""
        if self.spacing_mm:
            return self.spacing_mm[0] / self.spacing_mm[1]
        return self.source.pixel_aspect if self.source else 1.0

    @property
    def spacing_advice(self) -> str:
        """How the user can supply this sweep's pixel size."""
        if self.pixel_aspect is None:
            return "Give the millimetres between lines and between samples with --spacing X Y."
        if self.source and self.source.needs_config:
            return (
                "Give its calibration, which also unlocks its poses, with --config, or the size in "
                "millimetres with --spacing."
            )
        return (
            "Read it with --spacing in millimetres, or give the imaging depth shown on "
            "the screen with --depth."
        )

    @property
    def _values(self) -> Bytes:
        return self.frames

    def _brief(self) -> str:
        size = "{:.4g} x {:.4g} mm".format(*self.spacing_mm) if self.spacing_mm else "unknown size"
        return f"{len(self)} frames of {self.shape[1]} x {self.shape[0]} pixels of {size}"

    def _rows(self) -> list[tuple[str, object]]:
        return [
            ("Format", self.source.format if self.source else "an array"),
            ("Duration", "unknown" if self.times_s is None else f"{np.ptp(self.times_s):.2f} s"),
            ("Poses", f"for {self.tracked.usable.sum()} frames" if self.tracked else "none"),
            ("Colour flow", f"on {self.flow.frames_with_flow} frames" if self.flow else "none"),
        ]


def as_spacing(spacing_mm: ArrayLike) -> tuple[float, float]:
    """The pixel size (x, y), from one number or two."""
    sizes = np.ravel(np.asarray(spacing_mm, dtype=float))
    if len(sizes) not in (1, 2):
        raise InputError(f"The pixel size is one number or two (x, y); got {len(sizes)}.")
    return require_positive(sizes[0], "Pixel size"), require_positive(sizes[-1], "Pixel size")


def _as_bytes(frames: ArrayLike) -> Bytes:
    stack = np.asarray(frames)
    if stack.ndim != 3 or stack.size == 0 or stack.dtype.kind not in "uif":
        raise InputError(
            f"A sweep is numbers of shape (frames, rows, cols); got {stack.dtype} {stack.shape}."
        )
    if stack.dtype == np.uint8:
        return np.ascontiguousarray(stack)
    scaled = np.empty(stack.shape, np.uint8)
    low, high = float(stack.min()), float(stack.max())
    for frame, source in zip(scaled, stack, strict=True):
        frame[:] = grey_levels(source, low, high)
    return scaled


def grey_levels(frame: NDArray[Any], low: float, high: float) -> Bytes:
    """A frame as bytes, given the lowest and highest values in its whole sweep."""
    if not np.isfinite(high - low):
        raise InputError("The frames hold NaN or infinity.", hint="Replace those values with 0.")
    if low >= 0 and 2 < high <= 255:  # grey levels already, in a wider type
        low, high = 0.0, 255.0
    return np.asarray(np.rint((frame.astype(float) - low) / (high - low or 1) * 255), np.uint8)
