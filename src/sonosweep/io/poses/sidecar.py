"""poses.csv, and the JSON file beside it that keeps what a table cannot."""

import csv
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sonosweep.core.arguments import PathName, checked
from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.geometry import ALONG_Z, rotvec_translation_from_pose
from sonosweep.core.status import FrameStatus
from sonosweep.core.trajectory import Trajectory
from sonosweep.core.uncertainty import Uncertainty
from sonosweep.io.errors import reading
from sonosweep.io.poses.synchronize import PoseRecord
from sonosweep.io.poses.table import POSE_COLUMNS
from sonosweep.io.schemas.poses import (
    FORMAT,
    VERSION,
    PosesFile,
    PosesHeader,
    pack_poses,
    unpack_poses,
)


@checked
def write_poses(trajectory: Trajectory, csv_path: PathName) -> None:
    """Write a table of poses, and beside it a JSON file with their uncertainty and findings.

    Parameters
    ----------
    trajectory
        The poses.
    csv_path
        The table. It and the JSON file of the same stem are replaced if they exist.

    Raises
    ------
    InputError
        If the table's name ends in .json.
    OSError
        If a file cannot be written.

    Examples
    --------
    >>> from sonosweep.simulation import stepped_path
    >>> write_poses(sonosweep.Trajectory(poses=stepped_path(11, 0.5)), "poses.csv")
    >>> sonosweep.read_poses("poses.csv").length_mm
    5.0
    """
    csv_path = Path(csv_path)
    if csv_path.suffix.lower() == ".json":
        raise InputError(f"The poses are a table, not {csv_path.name}.", "End the name in .csv.")
    twists, times, sd = (
        rotvec_translation_from_pose(trajectory.poses),
        trajectory.times_s,
        trajectory.sd_mm,
    )
    if sd is None and trajectory.is_estimate:
        sd = np.full(len(trajectory), np.nan)  # an empty cell would say that the pose is exact
    values = np.c_[twists[:, 3:], np.degrees(twists[:, :3])].round(6) + 0.0  # no "-0.000000"
    with csv_path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["frame", "time_s", *POSE_COLUMNS, "sd_mm", "status"])
        for n, pose in enumerate(values):
            time, error = ("" if part is None else f"{part[n]:.6f}" for part in (times, sd))
            table.writerow([n, time, *(f"{v:.6f}" for v in pose), error, trajectory.status[n]])
    details = pack_poses(trajectory)
    fields = (
        b' "%b": %b' % (name.encode(), msgspec.json.encode(getattr(details, name), enc_hook=_plain))
        for name in details.__struct_fields__
    )
    csv_path.with_suffix(".json").write_bytes(b"{\n" + b",\n".join(fields) + b"\n}\n")


def _plain(value: Any) -> Any:
    return value.tolist()  # NumPy's numbers and arrays


def completed(table: Trajectory, record: PoseRecord) -> Trajectory:
    """A table's poses with what the JSON file beside it knows. Estimates never become exact."""
    details, placed = _read_details(record.path), np.array(table.status) != FrameStatus.NO_POSE
    if details is None:
        return table if record.sd_mm is None else _widely_doubted(table, record.sd_mm)
    if details.poses.shape == table.poses.shape and np.allclose(
        details.poses[placed], table.poses[placed], rtol=0, atol=1e-3
    ):
        return replace(details, times_s=table.times_s, status=table.status)
    if record.sd_mm is None:
        message = "The JSON file beside the poses describes other poses, and is not used."
        advice = "The table has no sd_mm, so its poses count as exact."
        return replace(table, findings=(Finding(FindingCode.DETAILS_NOT_USED, message, advice),))
    return _widely_doubted(table, record.sd_mm)


def _widely_doubted(table: Trajectory, sd_mm: Floats) -> Trajectory:
    """The worst that the column allows: the error lies along the sweep, and all frames share it.

    A random walk of the same size covers short distances. Where the first frame has an error too,
    as in a reference's space, the two ends may be off in opposite senses.
    """
    errors, advice = None, "Their method states no uncertainty."
    if (known := np.isfinite(sd_mm)).any():
        sd_mm = abs(np.interp(np.arange(len(table)), np.flatnonzero(known), sd_mm[known]))
        along = np.array([sd_mm, sd_mm[0] * np.linspace(-1, 1, len(table))])
        added = abs(np.diff(sd_mm**2, prepend=sd_mm[0] ** 2))
        errors = Uncertainty(
            step_covariances=added[:, None, None] * np.diag([0, 0, 0, 1, 1, 1]) / 3,
            modes=along[..., None] * ALONG_Z,
        )
        advice = "Their uncertainty is taken wide, from sd_mm."
    finding = Finding(
        FindingCode.DETAILS_NOT_USED,
        "The poses are estimates, but their JSON file (poses.json) is missing or describes other "
        "poses, so any warnings about them are lost.",
        f"{advice} Keep that file beside the table, and the table unchanged.",
    )
    return replace(
        table, uncertainty=errors, mirror_settled=False, method="unknown", findings=(finding,)
    )


def _read_details(csv_path: Path) -> Trajectory | None:
    path = csv_path.with_suffix(".json")
    with reading(path, "the JSON file that was written with the poses"):
        if not path.is_file():
            return None
        with path.open("rb") as file:
            if f'"{FORMAT}"'.encode() not in (start := file.read(4096)):
                return None
            text = start + file.read()
        if (version := msgspec.json.decode(text, type=PosesHeader).format_version) > VERSION:
            raise InputError(
                f"{path} has format version {version}; this program reads up to {VERSION}.",
                hint="Upgrade sonosweep.",
            )
        return unpack_poses(msgspec.json.decode(text, type=PosesFile))
