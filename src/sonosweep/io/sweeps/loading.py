"""Gathers any format's pictures into one stack of bytes, within the limits and without a copy."""

import math
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sonosweep.core.arguments import PathName, take
from sonosweep.core.arrays import Bytes, Floats
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.flow import pack
from sonosweep.core.progress import counted
from sonosweep.core.sweep import Source, Sweep, grey_levels
from sonosweep.core.threads import streamed
from sonosweep.io.sweeps import rf

MAX_FRAMES = 200_000
MAX_FRAME_PIXELS = 40_000_000
MAX_PIXELS = 64_000_000_000
IN_MEMORY_PIXELS = 4_000_000_000  # a larger stack lives in a temporary file, if there is room
PIXEL_SIZES_MM = (0.001, 5.0)
_PRINT_PIXELS_MM = (25.4 / 72, 25.4 / 96)

Picture = NDArray[Any]  # (rows, cols) of any numeric type, or (rows, cols, channels) as RGB(A)
Pictures = Generator[Picture, None, None]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What the user says about a clip. `read_sweep` describes each field."""

    spacing_mm: ArrayLike | None = None
    depth_mm: float | None = None
    depth_rows: tuple[float, float] | None = None
    frames: slice | None = None
    crop: Sequence[int] | None = None
    pane: int | None = None
    mask: PathName | ArrayLike | None = None
    config: Path | None = None
    dataset: str | None = None

    def __post_init__(self) -> None:
        if self.spacing_mm is not None and self.depth_mm is not None:
            raise InputError("--spacing and --depth both give the pixel size.", "Give one of them.")
        if self.depth_rows is not None and self.depth_mm is None:
            raise InputError("--depth-rows needs --depth, the millimetres between those rows.")

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "ReadOptions":
        """The options among some keywords, which may give a range or a path in other forms."""
        frames, config = keywords.get("frames"), keywords.get("config")
        if isinstance(frames, range):
            frames = frames.start, frames.stop, frames.step
        frames = frames if isinstance(frames, slice | None) else slice(*frames)
        return take(cls, {**keywords, "frames": frames, "config": config and Path(config)})

    def numbers(self, count: int) -> range:
        """The chosen frames, out of `count`."""
        chosen = self.frames or slice(None)
        if chosen.step is not None and chosen.step < 1:
            raise InputError(f"The step between frames must be 1 or more; got {chosen.step}.")
        if count < 1:
            raise InputError("The file holds no frames.", hint="Export the clip again.")
        if not (numbers := range(count)[chosen]):
            raise InputError(
                f"The frame range chooses none of the {count} frames.",
                hint=f"Give --frames START:STOP within 0:{count}.",
            )
        return numbers


def check_limits(count: int, shape: tuple[int, ...]) -> None:
    """Refuse `count` frames of (rows, cols[, channels]) that are too many or too large."""
    if len(shape) not in (2, 3) or min(shape) < 1 or math.prod(shape[2:]) > 4:
        raise InputError(
            f"The frames have shape {shape}, which is neither a grey nor a colour picture.",
            hint="Save them as (frames, rows, columns) or (frames, rows, columns, 3).",
        )
    if (pixels := shape[0] * shape[1]) > MAX_FRAME_PIXELS:
        raise InputError(
            f"A frame of {shape[1]} x {shape[0]} pixels is over the limit of {MAX_FRAME_PIXELS:,}.",
            hint="Export the clip at the scanner's own resolution.",
        )
    if count > (most := min(MAX_FRAMES, MAX_PIXELS // pixels)):
        raise InputError(
            f"{count:,} frames of {shape[1]} x {shape[0]} pixels are over the limit of {most:,}.",
            hint=f"Choose a part, such as --frames 0:{most}.",
        )


def load(
    pictures: Callable[[range], Pictures],
    source: Source,
    shape: tuple[int, ...],
    *,
    times_s: Floats | None = None,
    is_rf: bool = False,
) -> Sweep:
    """Read `source.numbers` as grey bytes. `times_s` has a time for every frame of the file.

    `pictures` is called again where a first pass must find the range of the values. If it ends
    early, so does the sweep.
    """
    numbers = source.numbers
    check_limits(len(numbers), shape)
    with closing(pictures(numbers[:1])) as start:
        first = next(start, np.zeros(shape, np.uint8))
    if first.dtype.kind not in "buifc" or (first.dtype.kind == "c" and first.ndim > 2):
        raise InputError(f"The frames hold {first.dtype}, not grey levels.", "Save them as uint8.")
    to_bytes: Callable[[Picture], Bytes] = np.asarray
    if first.dtype != np.uint8 or is_rf:
        some = list(pictures(numbers[:: -(-len(numbers) // 4)]))
        if is_rf or any(rf.is_rf(picture) for picture in some):
            to_bytes = partial(rf.b_mode, peak=rf.peak_amplitude(some))
            source = replace(source, format=f"{source.format} (RF)", pixel_aspect=None)
        else:
            ends = np.array([(each.min(), each.max()) for each in pictures(numbers)], float)
            to_bytes = partial(grey_levels, low=float(ends.min()), high=float(ends.max()))
    frames, done = _allocate((len(numbers), *shape[:2])), 0
    each = streamed if first.ndim > 2 or first.dtype != np.uint8 or is_rf else map
    parts = each(lambda picture: _grey_and_flow(to_bytes(picture)), pictures(numbers))
    flows = []
    for done, (grey, flow) in enumerate(counted(parts, "Reading", len(numbers)), start=1):
        if grey.shape != shape[:2]:
            raise InputError(
                f"Frame {numbers[done - 1]} has {grey.shape[1]} x {grey.shape[0]} pixels, "
                f"but the first has {shape[1]} x {shape[0]}.",
                hint="Choose frames of one size with --frames START:STOP.",
            )
        frames[done - 1] = grey
        flows.append(flow)
    if not done:
        raise ValueError("no frame could be decoded")
    sweep = Sweep(frames[:done], source=replace(source, numbers=numbers[:done]))
    if any(flows):
        from sonosweep.io.sweeps.flow import changing_flow

        sweep = replace(sweep, flow=changing_flow(flows, sweep.shape))
    return sweep if times_s is None else with_times(sweep, times_s[numbers[:done]])


def with_times(sweep: Sweep, times_s: Floats) -> Sweep:
    """Give the frames their times, unless those are not a running clock."""
    if len(times_s) < 2:
        return sweep
    if np.isfinite(times_s).all() and (np.diff(times_s) >= 0).all() and times_s[-1] > times_s[0]:
        return replace(sweep, times_s=times_s)
    return noted(
        sweep, [Finding(FindingCode.BAD_TIMES, "The frame times do not advance, and are not used.")]
    )


def with_spacing(sweep: Sweep, spacing_mm: Iterable[float], shear_mm: float = 0.0) -> Sweep:
    """Give the sweep the pixel size that its file states, unless that is no real one."""
    x, y = (float(size) for size in spacing_mm)
    if np.allclose((x, y), 1, rtol=1e-6):
        return sweep
    if not all(PIXEL_SIZES_MM[0] <= size <= PIXEL_SIZES_MM[1] for size in (x, y)):
        doubt = "no scanner has"
    elif any(np.allclose((x, y), size, rtol=2e-4) for size in _PRINT_PIXELS_MM):
        doubt = "is a print resolution"
    else:
        return replace(sweep, spacing_mm=(x, y), shear_mm=shear_mm)
    message = f"The file states a pixel size of {x:g} x {y:g} mm, which {doubt}; it is not used."
    return noted(sweep, [Finding(FindingCode.UNTRUSTED_SPACING, message)])


def noted(sweep: Sweep, findings: Iterable[Finding]) -> Sweep:
    """The sweep with more findings."""
    return replace(sweep, findings=(*sweep.findings, *findings))


def _grey_and_flow(picture: Bytes) -> tuple[Bytes, bytes]:
    if picture.ndim == 2:
        return picture, b""
    if picture.shape[2] < 3:  # grey, perhaps with opacity
        return picture[..., 0], b""
    from sonosweep.io.sweeps.colour import split_overlays
    from sonosweep.io.sweeps.flow import flow_in

    rgb = picture if picture.shape[2] == 3 else picture[..., :3]
    grey, overlay = split_overlays(rgb)
    return grey, pack(None if overlay is None else flow_in(rgb, overlay))


def _allocate(shape: tuple[int, ...]) -> Bytes:
    if not IN_MEMORY_PIXELS < math.prod(shape) < shutil.disk_usage(tempfile.gettempdir()).free:
        return np.empty(shape, np.uint8)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.uint8, "w+", shape=shape)
