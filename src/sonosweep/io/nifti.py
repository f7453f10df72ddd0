"""Sweeps in NIfTI-1 files. ITK would hold three copies of the frames while it reads them."""

import math
import struct
from functools import partial
from pathlib import Path

import numpy as np

from sonosweep.core.errors import InputError
from sonosweep.io.raw import RawFrames, unpacked

_HEADER_BYTES = 348
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 32: "c8", 64: "f8", 128: "u1", 256: "i1"}
_TYPES |= {512: "u2", 768: "u4", 1024: "i8", 1280: "u8", 1792: "c16", 2304: "u1"}
_CHANNELS = {128: (3,), 2304: (4,)}
_MM_PER_UNIT = {1: 1000.0, 3: 1e-3}


def open_nifti(path: Path) -> RawFrames:
    """Read the header."""
    with path.open("rb") as file:
        encoding = "gzip" if file.read(2) == b"\x1f\x8b" else "raw"
    with unpacked(path, 0, encoding) as stream:
        header = stream.read(_HEADER_BYTES)
    if header[344:] != b"n+1\0":
        raise ValueError("no NIfTI-1 header")
    order = "<" if int.from_bytes(header[:4], "little") == _HEADER_BYTES else ">"
    dimensions, x_size, y_size, *rest = struct.unpack_from(f"{order}8h", header, 40)
    (code,) = struct.unpack_from(f"{order}h", header, 70)
    x, y, *_, offset = struct.unpack_from(f"{order}8f", header, 80)
    rest = rest[: max(dimensions - 2, 0)]
    if code not in _TYPES or sum(size > 1 for size in rest) > 1:
        raise InputError(
            f"{path} is not a series of grey or colour 2D frames.",
            hint="Save it with x, y and the frames as its three axes.",
        )
    spacing = np.abs([x, y])
    return RawFrames(
        path=path,
        open=partial(unpacked, path, 0, encoding, max(int(offset), _HEADER_BYTES + 4)),
        dtype=np.dtype(order + _TYPES[code]),
        shape=(math.prod(rest), y_size, x_size, *_CHANNELS.get(code, ())),
        mm_from_px=np.diag(spacing * _MM_PER_UNIT.get(header[123] & 7, 1.0)),
    )
