"""OpenIGTLink messages as bytes: images in, and images, transforms and text out."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import fastcrc
import numpy as np
from numpy.typing import NDArray

from sonosweep.core.arrays import Bytes, Floats
from sonosweep.core.geometry import RAS_FROM_LPS

MAX_MESSAGE_BYTES = 32 * 2**20  # holds a 4K colour frame

_HEADER = struct.Struct(">H12s20sQQQ")  # version, type, device, time, body size, CRC
_EXTENSION = struct.Struct(">HHII")  # its own size, the metadata's two sizes, message number
_IMAGE = struct.Struct(">HBBBB3H12f3H3H")
_ANY_START = re.compile(rb"\0[\1\2][A-Za-z][\w\0 ]{11}")
_IMAGE_START = re.compile(rb"\0[\1\2]IMAGE\0")
_IMAGE_START_BYTES = 8
_SCALARS = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}
_UINT8, _BIG_ENDIAN, _RAS, _ASCII = 3, 1, 1, 3
_TICKS_A_SECOND = 2**32


@dataclass(frozen=True, eq=False)
class Picture:
    """An IMAGE message. `pixels` is (slices, rows, cols, channels).

    The rows of `axes_mm` are the steps from one column and from one row to the next.
    """

    device: str
    time_s: float
    pixels: NDArray[Any]
    axes_mm: Floats


@dataclass(frozen=True)
class Damage:
    """Bytes that were skipped: "malformed", "oversized", "truncated" or "bad_checksum".

    `device` is the sender's name if they began as an IMAGE message, and otherwise None.
    """

    reason: str
    device: str | None = None


class Decoder:
    """Finds the images in a byte stream, however it is cut into pieces.

    After damage it trusts no stated length and looks for the next image's header, so a bad message
    costs only itself. Sound messages of other types are passed over.
    """

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._in_step = True

    def feed(self, data: bytes, final: bool = False) -> Iterator[Picture | Damage]:
        """Take more bytes. `final` says that the rest of a begun message will not come."""
        buffer = self._buffer
        buffer += data
        while self._find_start() and len(buffer) >= _HEADER.size:
            version, kind, name, ticks, size, crc = _HEADER.unpack_from(buffer)
            device = _text(name) if _text(kind) == "IMAGE" else None
            end = _HEADER.size + size
            if not _ANY_START.match(buffer):
                yield self._skip("malformed", device)
            elif size > MAX_MESSAGE_BYTES:
                yield self._skip("oversized", device)
            elif len(buffer) < end:
                if not final:
                    return
                yield self._skip("truncated", device)
            elif crc64(body := bytes(buffer[_HEADER.size : end])) != crc:
                yield self._skip("bad_checksum", device)
            else:
                del buffer[:end]
                if device is not None:
                    yield _picture(body, version, device, ticks / _TICKS_A_SECOND)
        if final and buffer:
            if self._in_step:
                yield Damage("truncated")
            buffer.clear()

    def _skip(self, reason: str, device: str | None) -> Damage:
        del self._buffer[:1]
        self._in_step = False
        return Damage(reason, device)

    def _find_start(self) -> bool:
        if not self._in_step:
            found = _IMAGE_START.search(self._buffer)
            del self._buffer[: found.start() if found else 1 - _IMAGE_START_BYTES]
            self._in_step = found is not None
        return self._in_step


def _text(field: bytes) -> str:
    return re.sub(rb"[^ -~]", b"?", field.partition(b"\0")[0]).decode().strip()


def _picture(body: bytes, version: int, device: str, time_s: float) -> Picture | Damage:
    malformed, start, end = Damage("malformed", device), 0, len(body)
    if end < _IMAGE.size:
        return malformed
    if version == 2:
        start, index_bytes, metadata_bytes, _ = _EXTENSION.unpack_from(body)
        end -= index_bytes + metadata_bytes
        if start < _EXTENSION.size or end - start < _IMAGE.size:
            return malformed
    _, channels, scalar, order, _, *rest = _IMAGE.unpack_from(body, start)
    size, axes, corner, part = rest[:3], rest[3:9], rest[15:18], rest[18:]
    if scalar not in _SCALARS or any(corner) or part != size or not np.isfinite(axes).all():
        return malformed
    dtype = np.dtype((">" if order == _BIG_ENDIAN else "<") + _SCALARS[scalar])
    count, start = size[0] * size[1] * size[2] * channels, start + _IMAGE.size
    if not count or count * dtype.itemsize != end - start:
        return malformed
    pixels = np.frombuffer(body, dtype, count, start).reshape(*size[::-1], channels)
    return Picture(device, time_s, pixels, np.reshape(axes, (2, 3)))


def image_message(device: str, time_s: float, voxels: Bytes, lps_from_index: Floats) -> bytes:
    """An IMAGE of `voxels`, [z, y, x], placed in RAS."""
    size, matrix = voxels.shape[::-1], RAS_FROM_LPS @ lps_from_index
    centre = matrix @ [*(np.array(size) - 1) / 2, 1]
    place = *matrix[:3, :3].T.flat, *centre[:3]
    head = _IMAGE.pack(1, 1, _UINT8, _BIG_ENDIAN, _RAS, *size, *place, 0, 0, 0, *size)
    return _message("IMAGE", device, time_s, head + voxels.tobytes())


def frame_message(
    device: str, time_s: float, frame: Bytes, mm_from_px: Floats, pose: Floats
) -> bytes:
    """An IMAGE of one frame at its pose."""
    frame_from_index = np.eye(4)
    frame_from_index[:2, :2], frame_from_index[2, 2] = mm_from_px, mm_from_px[1, 1]
    return image_message(device, time_s, frame[None], pose @ frame_from_index)


def transform_message(device: str, time_s: float, lps_from_local: Floats) -> bytes:
    """A TRANSFORM into RAS."""
    columns = (RAS_FROM_LPS @ lps_from_local)[:3].T
    return _message("TRANSFORM", device, time_s, columns.astype(">f4").tobytes())


def string_message(device: str, time_s: float, text: str) -> bytes:
    """A STRING."""
    encoded = text.encode("ascii", "replace")
    return _message("STRING", device, time_s, struct.pack(">HH", _ASCII, len(encoded)) + encoded)


def _message(kind: str, device: str, time_s: float, body: bytes) -> bytes:
    """Header version 1, which every receiver reads."""
    ticks = round(time_s * _TICKS_A_SECOND) % 2**64
    return _HEADER.pack(1, kind.encode(), device.encode(), ticks, len(body), crc64(body)) + body


def crc64(data: bytes) -> int:
    """The checksum of ECMA-182.

    >>> hex(crc64(b"123456789"))
    '0x6c40df5f0b497347'
    """
    return fastcrc.crc64.ecma_182(data)
