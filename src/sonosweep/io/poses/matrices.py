"""Calibration and pose matrices from other tools: their checks, and the scale within them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.sweep import Sweep
from sonosweep.io.sweeps.loading import with_spacing
from sonosweep.io.tables.read import read_rows

SCALE_TOLERANCE = 0.01
_LAST_ROW = np.array([0.0, 0.0, 0.0, 1.0])


def check_matrices(matrices: Floats, where: Path | str) -> Floats:
    """Return (..., 4, 4) matrices if they are affine and not transposed. NaN marks a lost one."""
    known = matrices[np.isfinite(matrices).all(axis=(-2, -1))]
    if np.abs(known).max(initial=0) > 1e7:
        raise InputError(f"The matrices in {where} hold numbers too large to be millimetres.")
    if not np.allclose(known[:, 3], _LAST_ROW, atol=1e-4):
        if np.allclose(known[:, :, 3], _LAST_ROW, atol=1e-4):
            raise InputError(
                f"The matrices in {where} seem transposed: the translation is in the last row.",
                hint="Write each matrix row by row, so that it ends in 0 0 0 1.",
            )
        raise InputError(
            f"The matrices in {where} do not end in the row 0 0 0 1.",
            hint="Write each matrix row by row, after any frame number or time.",
        )
    return matrices


def split_scale(matrices: Floats, where: Path | str) -> tuple[Floats, Floats]:
    """Split maps of an image's plane into rigid poses and their one 2 x 2 scale, x along the row.

    The third column says nothing about the plane, so z is always x cross y.
    """
    turns, scales = np.linalg.qr(matrices[:, :3, :2])
    signs = np.sign(np.diagonal(scales, axis1=1, axis2=2))
    turns, scales = turns * signs[:, None, :], scales * signs[:, :, None]
    scale = np.median(scales, axis=0)
    if not np.diagonal(scale).min() > 1e-9 or not all(same_scale(each, scale) for each in scales):
        raise InputError(
            f"The matrices in {where} are not rigid motions of an image with one pixel size.",
            hint="Check their order, row by row. If the depth setting changed, choose one stretch "
            "with --frames.",
        )
    poses = np.tile(np.eye(4), (len(matrices), 1, 1))
    poses[:, :3, :2], poses[:, :3, 3] = turns, matrices[:, :3, 3]
    poses[:, :3, 2] = np.cross(turns[..., 0], turns[..., 1])
    return poses, scale


def same_scale(a: Floats, b: Floats) -> bool:
    """Whether two 2 x 2 scales agree."""
    return bool((np.abs(a - b) <= SCALE_TOLERANCE * np.abs(np.diagonal(b))).all())


def with_scale(sweep: Sweep, axes: Floats) -> Sweep:
    """Give the sweep the pixel size and shear of two pixel axes, the columns of `axes`."""
    x_axis, y_axis = axes[:3, :2].T
    with np.errstate(all="ignore"):  # with_spacing judges the result
        x = np.linalg.norm(x_axis)
        shear = x_axis @ y_axis / x
        y = np.sqrt(y_axis @ y_axis - shear**2)
    if same_scale(np.array([[x, shear], [0, y]]), np.eye(2)):
        return sweep
    if abs(shear) < 1e-5 * y:  # rounding in the file
        shear = 0.0
    return with_spacing(replace(sweep, spacing_mm=None, shear_mm=0.0), (float(x), y), float(shear))


def read_matrix_table(path: Path) -> Floats:
    """The matrix from image to probe in a text file: one 4 x 4, or TUS-REC's pair."""
    rows = [row for row in read_rows(path) if row.is_numeric]
    for row in rows:
        if len(row.cells) != len(rows[0].cells) or len(row.cells) not in (4, 16):
            raise row.fault(f"has {len(row.cells)} cells", hint="Write four numbers on each line.")
    values = np.array([[row.number(n) for n in range(len(row.cells))] for row in rows])
    if values.size not in (16, 32) or not np.isfinite(values).all():
        raise InputError(
            f"{path} holds {np.isfinite(values).sum()} numbers, not one or two 4 x 4 matrices.",
            hint="Give the image-to-probe matrix row by row, or TUS-REC's calib_matrix.csv.",
        )
    matrices = check_matrices(values.reshape(-1, 4, 4), path)
    if len(matrices) == 1:
        return np.asarray(matrices[0])
    scale, rigid = sorted(matrices, key=lambda m: same_scale(m[:3, :2].T @ m[:3, :2], np.eye(2)))
    if scale[:3, :2][~np.eye(3, 2, dtype=bool)].any():
        raise InputError(
            f"Neither matrix in {path} is a plain scale from pixels to millimetres.",
            hint="Give TUS-REC's calib_matrix.csv, or one image-to-probe matrix.",
        )
    from_one = np.eye(4)
    from_one[:2, 3] = 1  # TUS-REC counts pixels from 1
    return np.asarray(rigid @ scale @ from_one)
