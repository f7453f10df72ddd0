"""Sweeps in MetaImage files (.mha, .mhd)."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from sonosweep.core.errors import InputError
from sonosweep.io.raw import RawFrames, data_file, header_lines, unpacked

_TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}


def read_fields(path: Path) -> tuple[dict[str, str], int]:
    """The header's fields, and where the header ends."""
    fields = {}
    with path.open("rb") as file:
        for line in header_lines(file):
            key, _, value = (part.strip() for part in line.partition("="))
            fields[key] = value
            if key == "ElementDataFile":
                return fields, file.tell()
    raise ValueError("the header does not end")


def open_metaimage(path: Path) -> RawFrames:
    """Read the header."""
    fields, offset = read_fields(path)

    def flag(*keys: str) -> bool:
        return any(fields.get(key, "").lower() in ("true", "t", "1") for key in keys)

    kind = _TYPES.get(fields.get("ElementType", "").removesuffix("_ARRAY"))
    if kind is None or fields.get("BinaryData", "").lower() == "false":
        raise InputError(
            f"{path} has no pixel type that can be read.", hint="Save it as binary MET_UCHAR."
        )
    big_endian = flag("BinaryDataByteOrderMSB", "ElementByteOrderMSB")
    dtype = np.dtype((">" if big_endian else "<") + kind)
    x_size, y_size, *rest = (int(size) for size in fields.get("DimSize", "").split())
    if sum(size > 1 for size in rest) > 1:
        raise InputError(f"{path} holds a series of volumes.", hint="Give a series of 2D frames.")
    if x_size == 0:
        raise InputError(f"{path} holds poses but no pictures.", hint="Give it as --poses.")
    channels = int(fields.get("ElementNumberOfChannels", "1"))
    shape = (math.prod(rest), y_size, x_size, *([channels] if channels != 1 else []))
    data = path
    if fields["ElementDataFile"].upper() != "LOCAL":
        data, offset = data_file(path, fields["ElementDataFile"]), 0
    if (skipped := int(fields.get("HeaderSize", "0"))) == -1:  # the pixels end the file
        skipped = data.stat().st_size - math.prod(shape) * dtype.itemsize
    x, y, *_ = map(float, fields.get("ElementSpacing", fields.get("ElementSize", "1 1")).split())
    return RawFrames(
        path=path,
        open=partial(
            unpacked, data, skipped or offset, "zlib" if flag("CompressedData") else "raw"
        ),
        dtype=dtype,
        shape=shape,
        mm_from_px=np.diag([x, y]),
        fields=fields,
    )
