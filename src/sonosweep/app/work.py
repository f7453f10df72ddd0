"""What the user has entered on the page. All else is made from this and the files.

Frames count as in their file, so that outlines outlast a trim. Files go by their study's keys.
"""

from typing import Annotated, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from sonosweep.core.arrays import Bools
from sonosweep.core.errors import InputError
from sonosweep.core.sweep import Box
from sonosweep.io.sweeps.loading import MAX_FRAME_PIXELS

T = TypeVar("T")
Count = Annotated[int, Meta(ge=0, le=MAX_FRAME_PIXELS)]
Mark = tuple[Count, float, float]  # frame, column, row


class Mask(Struct, frozen=True):
    """A box, and the lengths of the runs of 0s and 1s that fill it row by row.

    >>> mask = Mask.of(np.array([[True, True], [False, True]]), corner_px=(1, 0))
    >>> mask.runs, mask.on_frame((2, 3)).astype(int).tolist()
    ((0, 2, 1, 1), [[0, 1, 1], [0, 0, 1]])
    """

    left: Count
    top: Count
    width: Count
    height: Count
    runs: tuple[Count, ...]

    def __post_init__(self) -> None:
        if sum(self.runs) != self.width * self.height or not any(self.runs[1::2]):
            raise ValueError("the mask is empty, or its runs do not fill its box")

    @classmethod
    def of(cls, pixels: Bools, corner_px: tuple[int, int]) -> "Mask":
        changes = np.flatnonzero(np.diff(pixels.ravel(), prepend=False))
        runs = np.diff(changes, prepend=0, append=pixels.size)
        return cls(*corner_px, pixels.shape[1], pixels.shape[0], tuple(runs.tolist()))

    def in_box(self, shape: tuple[int, int]) -> Bools:
        """The pixels of its box, which must lie in a frame of this shape."""
        if self.top + self.height > shape[0] or self.left + self.width > shape[1]:
            raise InputError("An outline lies outside the clip's frames.")
        values = np.arange(len(self.runs)) % 2 == 1
        return np.asarray(values.repeat(self.runs).reshape(self.height, self.width))

    def on_frame(self, shape: tuple[int, int]) -> Bools:
        pixels, box = np.zeros(shape, bool), self.in_box(shape)
        pixels[self.top : self.top + self.height, self.left : self.left + self.width] = box
        return pixels


class Ruler(Struct, frozen=True):
    """Two marks on the scanner's ruler, and the distance between them once it has been typed."""

    column: float
    rows: tuple[float, float]
    depth_mm: float | None


class Reading(Struct, frozen=True):
    """How to read a clip. The fields are keywords of `read_sweep`, but for the ruler."""

    frames: tuple[Count, Count] | None = None
    spacing_mm: float | None = None
    ruler: Ruler | None = None
    pane: Count | None = None
    crop: Box | None = None
    mask: Mask | None = None


class Scale(Struct, frozen=True):
    """What is known of a clip's motion. The fields are keywords of `reconstruct`."""

    cross: tuple[str, ...] = ()
    probe: str | None = None
    poses: str | None = None
    length_mm: float | None = None
    length_sd_mm: float | None = None
    fan_deg: float | None = None
    direction: Literal["forward", "backward"] | None = None
    same_settings: bool = False


class FrameOutline(Struct, frozen=True):
    """`is_drawn` says that the user drew or corrected it, so that following keeps it."""

    frame: Count
    mask: Mask
    is_drawn: bool


class Note(Struct, frozen=True):
    """A finding, as files hold it."""

    code: str
    message: str
    advice: str
    frames: tuple[int, int] | None


class Doubts(Struct, frozen=True):
    """What came with outlines that were found. Pixels outlast a correction of their size."""

    edge_sd_px: Annotated[float, Meta(gt=0)]
    findings: tuple[Note, ...]


class NamedStructure(Struct, frozen=True):
    """`ends` are its first and last frames, where the user has erased what lay beyond."""

    label: Annotated[int, Meta(ge=1, le=255)]
    name: Annotated[str, Meta(max_length=200)]
    outlines: tuple[FrameOutline, ...] = ()
    ends: tuple[Count | None, Count | None] = (None, None)
    doubts: Doubts | None = None
    is_vessel: bool = False


class Clip(Struct, frozen=True):
    file: str
    reading: Reading = Reading()
    scale: Scale = Scale()
    structures: tuple[NamedStructure, ...] = ()
    distances: tuple[tuple[Mark, Mark], ...] = ()


class Work(Struct, frozen=True):
    """The first clip is the one that is measured."""

    clips: tuple[Clip, ...] = ()

    def clip(self, file: str | None = None) -> Clip:
        """The clip in a file; by default the first."""
        if found := next((each for each in self.clips if file in (None, each.file)), None):
            return found
        raise InputError("That clip is not a part of this work.")

    def structure(self, label: int) -> NamedStructure:
        if found := next((each for each in self.clip().structures if each.label == label), None):
            return found
        raise InputError(f"There is no structure {label}.")


def decoded(text: bytes, kind: type[T], what: str = "The request") -> T:
    """The value that some JSON holds, which must be of this kind."""
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise InputError(f"{what} cannot be read: {error}.") from error
