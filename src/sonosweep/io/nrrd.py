"""Sweeps in NRRD files, as ITK, PLUS and 3D Slicer write them."""

import math
import re
from functools import partial
from pathlib import Path

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.sweep import Sweep
from sonosweep.io.raw import RawFrames, data_file, header_lines, unpacked

_TYPES = {
    name: code
    for code, names in {
        "i1": "signed char,int8,int8_t",
        "u1": "uchar,unsigned char,uint8,uint8_t",
        "i2": "short,short int,signed short,signed short int,int16,int16_t",
        "u2": "ushort,unsigned short,unsigned short int,uint16,uint16_t",
        "i4": "int,signed int,int32,int32_t",
        "u4": "uint,unsigned int,uint32,uint32_t",
        "i8": "longlong,long long,long long int,signed long long,int64,int64_t",
        "u8": "ulonglong,unsigned long long,unsigned long long int,uint64,uint64_t",
        "f4": "float",
        "f8": "double",
    }.items()
    for name in names.split(",")
}
_ENCODINGS = {"raw": "raw", "gz": "gzip", "gzip": "gzip", "bz2": "bzip2", "bzip2": "bzip2"}
_MM_PER_UNIT = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 1e-3, "microns": 1e-3}
_SPACE_KINDS = ("domain", "space", "???", "none")


def read_fields(path: Path) -> tuple[dict[str, str], dict[str, str], int]:
    """The header's key-value pairs, its own fields, and where it ends."""
    header: dict[str, str] = {}
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        for line in header_lines(file):
            if not line:
                break
            if found := re.match(r"([^#].*?)(:=|: )(.*)", line):
                (fields if found[2] == ":=" else header)[found[1]] = found[3].strip()
        offset = file.tell()
    return fields, {key.lower().replace(" ", ""): value for key, value in header.items()}, offset


def open_nrrd(path: Path) -> RawFrames:
    """Read the header."""
    fields, header, offset = read_fields(path)
    kind, encoding = header.get("type", "").lower(), header.get("encoding", "").lower()
    skips = {header.get("lineskip", "0"), header.get("byteskip", "0")}
    if kind not in _TYPES or encoding not in _ENCODINGS or skips != {"0"}:
        raise InputError(
            f"{path} has no pixel type or encoding that can be read.",
            hint="Save it as raw or gzip data, with no bytes or lines to skip.",
        )
    dtype = np.dtype((">" if header.get("endian") == "big" else "<") + _TYPES[kind])
    sizes = [int(size) for size in header.get("sizes", "").split()]
    kinds = header.get("kinds", "").lower().split() or ["domain"] * len(sizes)
    if len(sizes) < 2 or len(kinds) != len(sizes):
        raise ValueError("bad sizes")

    # The axes run from fastest to slowest. Before x there may be one of colours or of frames.
    x = 0 if kinds[0] in _SPACE_KINDS and (len(sizes) < 4 or sizes[0] > 4) else 1
    x_size, y_size = sizes[x : x + 2]
    if sum(size > 1 for size in sizes[x + 2 :]) > 1:
        raise InputError(f"{path} holds a series of volumes.", hint="Give a series of 2D frames.")
    shape, stored_axes = (math.prod(sizes[x + 2 :]), y_size, x_size, *sizes[:x]), None
    if x and kinds[0] == "complex":
        shape, dtype = shape[:3], np.result_type(dtype, np.complex64).newbyteorder(dtype.byteorder)
    elif x and kinds[0] in ("list", "time") and shape[0] == 1:
        shape, stored_axes = (sizes[0], y_size, x_size), (1, 2, 0)
    data = data_file(path, header["datafile"]) if "datafile" in header else path
    return RawFrames(
        path=path,
        open=partial(unpacked, data, offset if data == path else 0, _ENCODINGS[encoding]),
        dtype=dtype,
        shape=shape,
        stored_axes=stored_axes,
        mm_from_px=_pixel_axes(header, x),
        fields=fields,
    )


def _pixel_axes(header: dict[str, str], x: int) -> Floats | None:
    if directions := re.findall(r"\(([^)]*)\)", header.get("spacedirections", "")):
        axes = np.array([[float(v) for v in each.split(",")] for each in directions[:2]]).T
        units = re.findall(r'"([^"]*)"', header.get("spaceunits", ""))
    elif "spacings" in header:
        axes = np.diag([float(size) for size in header["spacings"].split()[x : x + 2]])
        units = re.findall(r'"([^"]*)"', header.get("units", ""))[x:]
    else:
        return None
    if axes.shape not in ((2, 2), (3, 2)):
        raise ValueError("bad pixel axes")
    factors = [_MM_PER_UNIT.get(unit) for unit in units[:2]] or [1.0]
    if factors[0] is None or factors[0] != factors[-1] or np.array_equal(axes[:2], np.eye(2)):
        return None
    return np.asarray(axes * factors[0])


def write_sweep(sweep: Sweep, path: Path) -> None:
    """Write the frames with their pixel size and times, for `read_sweep` and for ITK to read."""
    (x, shear), (_, y) = (sweep.mm_from_px if sweep.spacing_mm else np.eye(2)).tolist()
    times = [] if sweep.times_s is None else sweep.times_s.tolist()
    header = [
        "NRRD0004",
        "type: uint8",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {sweep.shape[1]} {sweep.shape[0]} {len(sweep)}",
        f"space directions: ({x},0,0) ({shear},{y},0) (0,0,1)",
        "kinds: domain domain domain",
        "encoding: raw",
        "space origin: (0,0,0)",
        *(f"Seq_Frame{number:04d}_Timestamp:={time}" for number, time in enumerate(times)),
    ]
    with Path(path).open("wb") as file:
        file.write("\n".join([*header, "", ""]).encode())
        file.write(sweep.frames.data)
