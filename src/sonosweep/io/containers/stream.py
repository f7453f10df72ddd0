"""Frames stored one after another as plain numbers, as in NRRD, MetaImage, NIfTI and NumPy."""

import bz2
import io
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.io.errors import cut_short
from sonosweep.io.sweeps.loading import Pictures, check_limits

MAX_HEADER_BYTES = 400_000_000
_MAX_LINE_BYTES = 10_000_000
_CHUNK_BYTES = 1 << 18


@dataclass(frozen=True, kw_only=True)
class RawFrames:
    """An array of (frames, rows, cols[, channels]) in a stream that `open` gives.

    `stored_axes` lists those axes from the slowest in the stream to the fastest, if that is
    another order. `mm_from_px` holds the header's pixel axes as two columns, and
    `world_from_index` its whole matrix. `times_s` is the index of one of 3D Slicer's sequences.
    """

    path: Path
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    stored_axes: tuple[int, ...] | None = None
    mm_from_px: Floats | None = None
    world_from_index: Floats | None = None
    times_s: Floats | None = None
    fields: dict[str, str] = field(default_factory=dict)

    def pictures(self, numbers: range) -> Pictures:
        """The chosen frames, read one at a time."""
        count, size = self.shape[0], math.prod(self.shape[1:]) * self.dtype.itemsize
        with self.open() as stream:
            if self.stored_axes:
                check_limits(count, self.shape[1:])
                stored = np.frombuffer(stream.read(count * size), self.dtype)
                stored = stored.reshape([self.shape[axis] for axis in self.stored_axes])
                yield from stored.transpose(np.argsort(self.stored_axes))[
                    numbers.start : numbers.stop : numbers.step
                ]
                return
            for number in range(numbers[-1] + 1):
                if len(block := stream.read(size)) < size:
                    raise cut_short(self.path, number, count)
                if number in numbers:
                    yield np.frombuffer(block, self.dtype).reshape(self.shape[1:])
            if numbers[-1] == count - 1:
                stream.read(1)  # reaches the checksum of compressed data


def header_lines(file: IO[bytes]) -> Iterator[str]:
    """The lines of a text header, without their ends."""
    while line := file.readline(_MAX_LINE_BYTES):
        if file.tell() > MAX_HEADER_BYTES or b"\0" in line:
            raise ValueError("the header does not end")
        yield line.decode(errors="replace").rstrip("\r\n")


def data_file(header: Path, name: str) -> Path:
    """The file of pixels that a detached header names."""
    if not (path := header.parent / name).is_file():
        raise InputError(
            f"The pixels of {header} should be in {name}, which is not there.",
            hint="Keep the two files together, or save the sweep as one file.",
        )
    return path


@contextmanager
def unpacked(path: Path, offset: int, encoding: str, skip: int = 0) -> Iterator[Any]:
    """The data from `offset` on, less its first `skip` bytes once decompressed."""
    unpackers: dict[str, Callable[[Any], Any]] = {
        "raw": lambda file: file,
        "gzip": igzip.open,
        "bzip2": bz2.open,
        "zlib": lambda file: io.BufferedReader(_Inflater(file)),
    }
    with path.open("rb") as file:
        file.seek(offset)
        with unpackers[encoding](file) as stream:
            if skip:
                stream.seek(skip, io.SEEK_CUR)
            yield stream


def deflated(parts: Iterable[bytes | NDArray[Any]], encoding: str) -> Iterator[bytes]:
    """The parts as one gzip or zlib stream. ISA-L makes it in a third of zlib's time."""
    window = isal_zlib.MAX_WBITS | (16 if encoding == "gzip" else 0)
    packer = isal_zlib.compressobj(wbits=window)
    for part in parts:
        yield packer.compress(part if isinstance(part, bytes) else part.tobytes())
    yield packer.flush()


class _Inflater(io.RawIOBase):
    """A zlib stream as a file; the standard library has that only for gzip."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._zlib = file, isal_zlib.decompressobj(isal_zlib.MAX_WBITS | 32)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._zlib.eof:
            packed = self._zlib.unconsumed_tail or self._file.read(_CHUNK_BYTES)
            if (block := self._zlib.decompress(packed, len(buffer))) or not packed:
                buffer[: len(block)] = block
                return len(block)
        return 0
