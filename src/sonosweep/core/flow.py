"""The colour flow on a sweep's frames."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, SupportsIndex, overload

import numpy as np
from isal import isal_zlib
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sonosweep.core.arrays import Bools
from sonosweep.core.errors import InputError

FlowPicture = NDArray[np.int8]

STRONGEST = 127


@dataclass(frozen=True, eq=False, repr=False)
class Flow:
    """For each frame a picture of -127 to 127: red and yellow above 0, blue and green below.

    The size is the colour's brightness, and no velocity. Most pixels are 0, so the pictures are
    kept compressed. An index gives one, a slice gives a `Flow`, and `np.asarray` gives them all.
    Pixels outside `where` are 0.

    >>> flow = Flow.of([[[0, 0]], [[90, -40]]])
    >>> flow[1].tolist(), flow.frames_with_flow
    ([[90, -40]], 1)
    """

    packed: tuple[bytes, ...]
    where: Bools

    @classmethod
    def of(cls, pictures: ArrayLike) -> "Flow":
        """The flow in an array of (frames, rows, cols)."""
        stack = np.asarray(pictures)
        is_numbers = stack.ndim == 3 and stack.size and stack.dtype.kind in "uif"
        if not (is_numbers and -STRONGEST <= stack.min() <= stack.max() <= STRONGEST):
            raise InputError("Flow is numbers from -127 to 127, of shape (frames, rows, cols).")
        packed = tuple(pack(np.rint(each).astype(np.int8)) for each in stack)
        return cls(packed, np.ones(stack.shape[1:], bool))

    @property
    def shape(self) -> tuple[int, ...]:
        """(frames, rows, cols)."""
        return len(self), *self.where.shape

    @property
    def frames_with_flow(self) -> int:
        """How many frames show any."""
        return sum(bool(packed and self[n].any()) for n, packed in enumerate(self.packed))

    def within(self, mask: Bools) -> "Flow | None":
        """The flow on these pixels, or None if there is none."""
        flow = replace(self, where=self.where & mask)
        return flow if any(each and flow[n].any() for n, each in enumerate(flow.packed)) else None

    @overload
    def __getitem__(self, index: slice) -> "Flow": ...
    @overload
    def __getitem__(self, index: SupportsIndex) -> FlowPicture: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, packed=self.packed[index])
        if not (packed := self.packed[index]):
            return np.zeros(self.where.shape, np.int8)
        return (
            np.frombuffer(isal_zlib.decompress(packed), np.int8).reshape(self.where.shape)
            * self.where
        )

    def __len__(self) -> int:
        return len(self.packed)

    def __iter__(self) -> Iterator[FlowPicture]:
        return (self[number] for number in range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(list(self), dtype)

    def __repr__(self) -> str:
        return f"<Flow: on {self.frames_with_flow} of {len(self)} frames>"


def pack(picture: FlowPicture | None) -> bytes:
    """One frame's flow as `Flow` keeps it; empty if there is none."""
    return b"" if picture is None or not picture.any() else isal_zlib.compress(picture.tobytes())
