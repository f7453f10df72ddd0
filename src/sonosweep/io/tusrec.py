"""Poses as the displacement fields of the TUS-REC challenge."""

import errno
import shutil
from pathlib import Path

import h5py
import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.geometry import invert
from sonosweep.core.progress import counted
from sonosweep.core.sweep import Sweep
from sonosweep.core.trajectory import Trajectory
from sonosweep.io.faults import DECODER_FAULTS, reading
from sonosweep.io.formats import format_of
from sonosweep.io.table import read_rows

MAX_LANDMARKS = 1_000_000


def write_displacements(
    sweep: Sweep, trajectory: Trajectory, landmarks: Floats | None, path: Path
) -> None:
    """Write how far each point of frames 1 to N-1 lies from the same pixel of another frame, in mm.

    `GP` is from the first frame and `LP` from the one before, (N-1, 3, pixels) row by row. `GL` and
    `LL` are the same for `landmarks`, (3, landmarks), which are (frame, x, y) with x and y from 1.
    """
    poses, (rows, cols) = trajectory.poses, sweep.shape
    if len(poses) < 2:
        raise InputError("Displacements need two frames or more.")
    if (size := 24 * (len(poses) - 1) * rows * cols) > shutil.disk_usage(path.parent).free:
        raise OSError(errno.ENOSPC, f"the fields need {size / 1e9:.1f} GB")
    space_from_px = np.zeros((4, 3))
    space_from_px[:2, :2], space_from_px[3, 2] = sweep.mm_from_px, 1
    pixels = np.array([*np.indices(sweep.shape).reshape(2, -1)[::-1], np.ones(rows * cols)])
    with path.open("w+b") as stream, h5py.File(stream, "w") as file:
        file.attrs["may_be_mirrored"] = not trajectory.mirror_settled
        file["usable"] = trajectory.usable
        for letter, others in (("G", poses[0]), ("L", poses[:-1])):
            shifts = (invert(others) @ poses[1:] - np.eye(4))[:, :3] @ space_from_px
            field = file.create_dataset(f"{letter}P", (len(shifts), 3, rows * cols), np.float32)
            for number, shift in enumerate(counted(shifts, "Writing", len(shifts))):
                field[number] = (shift @ pixels).astype(np.float32)
            if landmarks is not None:
                points = np.c_[landmarks[:, 1:] - 1, np.ones(len(landmarks))]
                at_frames = shifts[landmarks[:, 0].astype(int) - 1]
                file[f"{letter}L"] = np.einsum("kij,kj->ik", at_frames, points).astype(np.float32)


def read_landmarks(path: Path, scan: str | None, sweep: Sweep) -> Floats:
    """Rows of (frame, x, y) from a table, or from an HDF5 file with an array for each scan."""
    if format_of(path) == "HDF5":
        with reading(path, "HDF5", DECODER_FAULTS), h5py.File(path, "r") as file:
            name = scan if scan and scan in file else next(iter(file)) if len(file) == 1 else None
            if name is None or file[name].size > 3 * MAX_LANDMARKS:
                raise InputError(
                    f"{path} has no landmarks that are named like the sweep's file.",
                    hint="Keep the scan's own file name, or give a table of frame, x and y.",
                )
            marks = np.array(file[name], float)
    else:
        rows = read_rows(path)
        start = next((n for n, row in enumerate(rows) if row.is_numeric), len(rows))
        if wrong := [row for row in rows[start:] if len(row.cells) != 3]:
            raise wrong[0].fault("does not have three cells", hint="Write frame, x and y.")
        marks = np.array([[row.number(column) for column in range(3)] for row in rows[start:]])
    most = (len(sweep) - 1, sweep.shape[1], sweep.shape[0])
    if marks.shape[1:] != (3,) or not ((marks >= (1, 0, 0)) & (marks <= most)).all():
        raise InputError(
            f"{path} does not hold landmarks of this sweep.",
            hint=f"Each is a frame from 1 to {most[0]}, x up to {most[1]} and y up to {most[2]}.",
        )
    return marks
