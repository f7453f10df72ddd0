"""Poses and frames in the formats of other tools."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sonosweep.core.arguments import PathName, checked
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.image import Image
from sonosweep.core.sweep import Sweep
from sonosweep.core.trajectory import Trajectory
from sonosweep.io.atomic import whole_file
from sonosweep.io.ownership import spares_inputs
from sonosweep.io.plus.sequence import write_sequence
from sonosweep.io.poses.sidecar import write_poses
from sonosweep.screen.region import find_region
from sonosweep.workflows.inputs import as_poses, as_sweep

if TYPE_CHECKING:  # it loads Numba, which poses do not need
    from sonosweep.core.sharing import Shareable

_FRAME_SUFFIXES = (".nrrd", ".nii", ".nii.gz")
_MIRRORED = Finding(
    FindingCode.MIRROR,
    "The direction of travel is unknown, so these poses may be the mirror image of the true ones.",
    "Settle it with --direction when tracking.",
)


@checked
@spares_inputs
def export(
    sweep: Sweep | PathName,
    poses: Trajectory | PathName | None,
    output: PathName,
    *,
    landmarks: PathName | None = None,
    scan: str | None = None,
    overwrite: bool = False,
) -> tuple[Finding, ...]:
    """Write a sweep's poses or frames in the format of another tool.

    Parameters
    ----------
    sweep
        The clip.
    poses
        Its poses, or None for those that its file carries.
    output
        Its ending gives the format: .nrrd, .nii or .nii.gz for the frames to draw labels on, which
        need no poses; .mha for a PLUS sequence; .h5 for TUS-REC's displacement fields; .csv for our
        own table. Frames are black outside the scanned region and over text.
    landmarks
        A file of points at which to give the displacements too.
    scan
        The array's name in an HDF5 file of landmarks; by default that of the sweep's file.
    overwrite
        Replace earlier results.

    Returns
    -------
    tuple of Finding
        What is doubtful about the frames and the poses.

    Raises
    ------
    InputError
        If the ending is unknown, the poses are missing or another clip's, or the file exists.

    Examples
    --------
    >>> poses = np.tile(np.eye(4), (21, 1, 1))
    >>> poses[:, 2, 3] = np.arange(21) * 0.5
    >>> poses = sonosweep.Trajectory(poses=poses)
    >>> sweep = sonosweep.Sweep(np.full((21, 30, 40), 90, np.uint8), 0.5, mask=np.ones((30, 40)))
    >>> export(sweep, poses, "sweep.igs.mha")
    ()
    >>> sonosweep.read_sweep("sweep.igs.mha").tracked
    <Trajectory: 21 poses over 10.0 mm>
    """
    path = Path(output)
    suffix, for_labels = path.suffix.lower(), path.name.lower().endswith(_FRAME_SUFFIXES)
    if not for_labels and suffix not in (".mha", ".h5", ".csv"):
        raise InputError(
            f"Cannot tell a format from the name {path.name}.",
            hint="End it in .nrrd or .nii.gz for frames to label, .igs.mha for PLUS and SlicerIGT, "
            ".h5 for TUS-REC, or .csv.",
        )
    if landmarks is not None and suffix != ".h5":
        raise InputError("Only TUS-REC's displacement fields have landmarks.", "Write a .h5 file.")
    scan = scan or (Path(sweep).stem if isinstance(sweep, str | PathLike) else None)
    with whole_file(path, overwrite, beside=[".json"] * (suffix == ".csv")) as scratch:
        sweep = as_sweep(sweep)
        if for_labels:
            return (*sweep.findings, *_write_frames(sweep, poses, scratch))
        trajectory, hidden = _poses_of(sweep, poses), []
        if suffix == ".csv":
            write_poses(trajectory, scratch)
        elif suffix == ".mha":
            shown = _shareable(sweep, trajectory)
            write_sequence(sweep, trajectory, shown, scratch)
            hidden = shown.findings()
        else:
            from sonosweep.io.poses.landmarks import read_frame_landmarks
            from sonosweep.io.poses.tusrec import write_displacements

            marks = None if landmarks is None else read_frame_landmarks(Path(landmarks), scan)
            write_displacements(sweep, trajectory, marks, scratch)
    findings = tuple(dict.fromkeys((*sweep.findings, *trajectory.findings, *hidden)))
    said = trajectory.mirror_settled or any(each.code == FindingCode.MIRROR for each in findings)
    return findings if said else (*findings, _MIRRORED)


def _write_frames(sweep: Sweep, poses: Trajectory | PathName | None, path: Path) -> list[Finding]:
    """A slice's place is its frame's number, so labels find their way back from any range."""
    from sonosweep.io.images.write import write_image
    from sonosweep.volume.labels.on_frames import frame_numbers, labelling_grid

    numbers, number_from_slice = frame_numbers(sweep)[0], np.eye(4)
    number_from_slice[2, 2:] = numbers.step, numbers.start
    grid = labelling_grid(sweep) @ number_from_slice
    shown = _shareable(sweep, None if poses is None else _poses_of(sweep, poses))
    notes = {"ITK_FileNotes": "sonosweep: frames to label, not a volume; z is the frame's number"}
    frames = np.fromiter(shown.pictures(), (np.uint8, sweep.shape), len(sweep))
    write_image(Image(frames, grid), path, notes)
    return shown.findings()


def _shareable(sweep: Sweep, poses: Trajectory | None) -> "Shareable":
    from sonosweep.core.sharing import Shareable

    return Shareable(sweep.frames, poses.region if poses and poses.region else find_region(sweep))


def _poses_of(sweep: Sweep, poses: Trajectory | PathName | None) -> Trajectory:
    if (trajectory := sweep.tracked if poses is None else as_poses(poses, sweep)) is None:
        raise InputError(
            "There are no poses to export.",
            hint="Give the poses.csv of `sonosweep track` with --poses, or the calibration of a "
            "tracked file with --config. For the frames alone, end the name in .nrrd.",
        )
    trajectory.require_frames(sweep.frames)
    return trajectory
