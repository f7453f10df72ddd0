"""NIfTI files. nibabel handles the header, and is imported only when there is one."""

import io
import itertools
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.geometry import LPS_FROM_RAS
from sonosweep.core.image import Image
from sonosweep.io.containers.stored import (
    CHANNEL,
    LIST,
    SPACE,
    Stored,
    affine,
    escaped,
    is_own,
)
from sonosweep.io.containers.stream import RawFrames, deflated, unpacked

_MM_PER_UNIT = {1: 1000.0, 3: 1e-3}
_SCANNER = 1  # the code of a form that gives the scanner's own coordinates
_COMMENT = 6  # the code of an extension of plain text
_MARK = "sonosweep"  # starts our extension and our description
_MAX_SIDE = 32_767


def open_nifti(path: Path) -> RawFrames:
    """Read the header of a sweep."""
    return stored_nifti(path).frames()


def stored_nifti(path: Path) -> Stored:
    """Read the header."""
    from nibabel import nifti1, nifti2, spatialimages, wrapstruct

    with path.open("rb") as file:
        encoding = "gzip" if file.read(2) == b"\x1f\x8b" else "raw"
    try:
        with unpacked(path, 0, encoding) as stream:
            start = stream.read(348)
            if start[344:] != b"n+1\0" and start[4:8] != b"n+2\0":
                raise ValueError("no NIfTI header")
            stream.seek(0)
            kind: Any = nifti2.Nifti2Header if start[4:8] == b"n+2\0" else nifti1.Nifti1Header
            header = kind.from_fileobj(stream, check=False)
        dtype, sizes = header.get_data_dtype(), list(header.get_data_shape())
        slope, intercept = header.get_slope_inter()
        with np.errstate(all="ignore"):  # whoever uses the matrix judges it
            matrix = _world_from_index(header)
    except (spatialimages.HeaderDataError, wrapstruct.WrapStructError, KeyError) as error:
        raise ValueError("bad NIfTI header") from error
    roles = [SPACE, SPACE, SPACE, LIST, CHANNEL, LIST, LIST][: len(sizes)]
    if dtype.names:  # RGB or RGBA
        sizes, roles, dtype = [len(dtype.names), *sizes], [CHANNEL, *roles], dtype[0]
    if dtype.kind not in "uifc":
        raise ValueError("no type of number")
    offset = max(header.get_data_offset(), header.single_vox_offset)
    return Stored(
        path=path,
        open=partial(unpacked, path, 0, encoding, offset),
        dtype=dtype,
        sizes=tuple(sizes),
        roles=tuple(roles),
        world_from_index=matrix,
        fields=_own_fields(header),
        slope=slope or 1.0,
        intercept=intercept or 0.0,
    )


def _world_from_index(header: Any) -> Floats | None:
    """Choose between the two forms as ITK does, so that our transforms fit in 3D Slicer."""
    sizes = abs(header["pixdim"][1:4]).astype(float)
    if header["sform_code"] == _SCANNER or (header["sform_code"] and not header["qform_code"]):
        matrix = LPS_FROM_RAS @ header.get_sform()
    elif header["qform_code"]:
        header["pixdim"][:4] = -1 if header["pixdim"][0] < 0 else 1, 1, 1, 1
        matrix = LPS_FROM_RAS @ header.get_qform()
    elif sizes[: min(header["dim"][0], 3)].all() or (sizes[:2].all() and header["dim"][3] == 1):
        matrix = np.eye(4)
    else:
        return None
    if (sizes[:2] != 1).any() or np.allclose(np.linalg.norm(matrix[:3, :2], axis=0), 1):
        lengths = np.linalg.norm(matrix[:3, :3], axis=0)
        matrix[:3, :3] *= np.where(sizes * lengths > 0, sizes / lengths, 1)
    matrix[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    return affine(matrix[:3, :3], matrix[:3, 3])


def _own_fields(header: Any) -> dict[str, str]:
    notes = header["descrip"].item().decode(errors="replace")
    fields = {"ITK_FileNotes": notes} if notes.startswith(_MARK) else {}
    for extension in header.extensions:
        if extension.code == _COMMENT:
            first, *lines = extension.content.decode(errors="replace").split("\n")
            if first == _MARK:
                fields |= dict(line.partition("=")[::2] for line in lines)
    return fields


def write_nifti(
    image: Image, file: IO[bytes], metadata: Mapping[str, str], *, compress: bool
) -> None:
    """Write an image of little-endian values. Our own keys go into a header extension."""
    from nibabel import nifti1

    array, matrix = image.array, image.world_from_index
    if max(array.shape) > _MAX_SIDE:
        raise InputError(f"NIfTI holds at most {_MAX_SIDE:,} values along an axis.", "Use NRRD.")
    header: Any = nifti1.Nifti1Header(endianness="<")
    header.set_data_dtype(array.dtype)
    header.set_data_shape(array.shape[::-1])
    header.set_xyzt_units("mm")
    ras = LPS_FROM_RAS @ affine(matrix[:-1, :-1], matrix[:-1, -1])
    header.set_qform(ras, _SCANNER)
    header.set_sform(ras, _SCANNER)
    header["descrip"] = metadata.get("ITK_FileNotes", "").encode()[:79]
    if lines := [f"{key}={escaped(key, value)}" for key, value in metadata.items() if is_own(key)]:
        text = "\n".join([_MARK, *lines])
        header.extensions.append(nifti1.Nifti1Extension(_COMMENT, text.encode()))
    header.write_to(start := io.BytesIO())
    if compress:
        file.writelines(deflated(itertools.chain([start.getvalue()], array), "gzip"))
    else:
        file.write(start.getvalue())
        file.writelines(plane.tobytes() for plane in array)
