"""The array in an NRRD, NIfTI or MetaImage file, from which sweeps, images and labels are read."""

import math
import string
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.io.containers.stream import RawFrames

SPACE, LIST, CHANNEL = "space", "list", "channel"
_OWN_PREFIX = "sonosweep_"
_OWN_KEYS = ("mirror_settled", "ITK_FileNotes")
_CHUNK_BYTES = 1 << 18
_SECONDS = {"s": 1, "sec": 1, "second": 1, "seconds": 1, "ms": 1e-3, "msec": 1e-3, "min": 60}
_SECONDS |= {"millisecond": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "\N{MICRO SIGN}s": 1e-6}


@dataclass(frozen=True, kw_only=True)
class Stored:
    """What a header says of the values in the stream that `open` gives.

    `sizes` and `roles` describe the axes from the fastest to the slowest. `world_from_index` is
    4 x 4, from the axes of space to LPS mm, or None where the file states no size. A value stands
    for `value * slope + intercept`. `list_name` and `list_unit` say what a sequence runs over.
    """

    path: Path
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    dtype: np.dtype[Any]
    sizes: tuple[int, ...]
    roles: tuple[str, ...]
    world_from_index: Floats | None
    fields: dict[str, str] = field(default_factory=dict)
    slope: float = 1.0
    intercept: float = 0.0
    list_name: str = ""
    list_unit: str = ""

    def __post_init__(self) -> None:
        if self.roles.count(SPACE) < 2 or min(self.sizes) < 0:
            raise ValueError("bad sizes")

    @property
    def shape(self) -> tuple[int, int, int, int, int]:
        """Items of the list, z, y, x and channels. An axis that the file lacks has length 1."""
        items, (x, y, *z), channels = (
            [self.sizes[axis] for axis in self._axes(role)] for role in (LIST, SPACE, CHANNEL)
        )
        return math.prod(items), math.prod(z), y, x, math.prod(channels)

    @property
    def has_geometry(self) -> bool:
        """Whether the header gives the voxels a size and axes that span space."""
        matrix = self.world_from_index
        return matrix is not None and bool(np.isfinite(matrix).all() and np.linalg.det(matrix))

    @property
    def metadata(self) -> dict[str, str]:
        """The fields that sonosweep writes. Any other may name the patient."""
        return {
            key: unquote(value) if key.startswith(_OWN_PREFIX) else value
            for key, value in self.fields.items()
            if is_own(key)
        }

    @property
    def list_index(self) -> Floats | None:
        """The value that one of 3D Slicer's sequences gives each item, if those are numbers."""
        for axis in range(len(self.sizes)):
            if self.fields.get(f"axis {axis} index type") == "numeric":
                return np.array(self.fields.get(f"axis {axis} index values", "").split(), float)
        return None

    @property
    def list_times_s(self) -> Floats | None:
        """`list_index` in seconds, if it is a time."""
        name, unit = self.list_name.lower(), self.list_unit.lower()
        if (index := self.list_index) is None or name == "frame":
            return None
        if not unit and name in ("", "time") and (index % 1).any():  # whole ones may count frames
            unit = "s"
        return index * _SECONDS[unit] if unit in _SECONDS else None

    def read(self, most_values: int) -> NDArray[Any]:
        """All values, in `shape`."""
        require_within(self.path, math.prod(self.sizes), most_values)
        values = np.zeros(self.sizes[::-1], self.dtype)
        buffer = values.reshape(-1).view(np.uint8)
        with self.open() as stream:
            for start in range(0, len(buffer), _CHUNK_BYTES):
                part = buffer[start : start + _CHUNK_BYTES]
                if len(block := stream.read(len(part))) < len(part):
                    raise EOFError
                # Zeros that are never written to take no memory, and most labels are 0.
                if (read := np.frombuffer(block, np.uint8)).max():
                    part[:] = read
            stream.read(1)  # reaches the checksum of compressed data
        values = values.astype(self.dtype.newbyteorder("="), copy=False)
        if (self.slope, self.intercept) != (1, 0):
            values = values * np.float32(self.slope) + np.float32(self.intercept)
        order = [axis for role in (LIST, SPACE, CHANNEL) for axis in self._axes(role)[::-1]]
        return values.T.transpose(order).reshape(self.shape)

    def frames(self) -> RawFrames:
        """The file as a sweep, whose frames run along z or along the list."""
        items, slices, rows, cols, channels = self.shape
        x, y, *z = self._axes(SPACE)
        series = [axis for axis in (*z, *self._axes(LIST)) if self.sizes[axis] > 1]
        if len(series) > 1:
            raise InputError(
                f"{self.path} holds a series of volumes.", hint="Give a series of 2D frames."
            )
        shape = (items * slices, rows, cols, *([channels] if channels != 1 else []))
        places = [series[0] if series else len(self.sizes), y, x, *self._axes(CHANNEL)]
        order = tuple(sorted(range(len(shape)), key=lambda axis: -places[axis]))
        matrix = self.world_from_index
        unit = matrix is None or np.array_equal(abs(matrix[:2, :2]), np.eye(2))
        return RawFrames(
            path=self.path,
            open=self.open,
            dtype=self.dtype,
            shape=shape,
            stored_axes=None if order == tuple(sorted(order)) else order,
            mm_from_px=None if matrix is None or unit else matrix[:3, :2],
            world_from_index=matrix if self.has_geometry else None,
            times_s=self.list_times_s,
            fields=self.fields,
        )

    def _axes(self, role: str) -> list[int]:
        return [axis for axis, each in enumerate(self.roles) if each == role]


def affine(steps: Floats, origin: ArrayLike) -> Floats:
    """The 4 x 4 matrix of two or three axes, the columns of `steps`. A third is 1 mm long.

    >>> affine(np.diag([2.0, 3.0]), [5, 6]) @ [1, 1, 1, 1]
    array([7., 9., 1., 1.])
    """
    if steps.ndim != 2 or min(steps.shape) < 2:
        raise ValueError("bad axes")
    matrix, start, steps = np.diag([0.0, 0, 0, 1]), np.ravel(origin)[:3], steps[:3, :3]
    matrix[: len(steps), : steps.shape[1]] = steps
    matrix[: len(start), 3] = start
    if not matrix[:, 2].any():
        with np.errstate(all="ignore"):  # whoever uses the matrix judges it
            normal = np.cross(*matrix[:3, :2].T)
            matrix[:3, 2] = normal / np.copysign(np.linalg.norm(normal) or 1, normal[2])
    return matrix


def require_within(path: Path, count: int, most_values: int) -> None:
    """Refuse a file of too many values, before it is read."""
    if count > most_values:
        raise InputError(
            f"{path} holds {count:,} values; the limit is {most_values:,}.",
            hint="Crop it, or save it with larger voxels.",
        )


def is_own(key: str) -> bool:
    """Whether a header's key is one that sonosweep writes."""
    return key.startswith(_OWN_PREFIX) or key in _OWN_KEYS


def escaped(key: str, value: str) -> str:
    """A value as one line. Ours are percent-encoded, so that they come back exactly."""
    if key.startswith(_OWN_PREFIX):
        return quote(value, safe=string.punctuation.replace("%", "").replace("\\", ""))
    return " ".join(value.split())
