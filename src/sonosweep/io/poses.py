"""poses.csv, and the JSON file beside it."""

import csv
from pathlib import Path

import numpy as np

from sonosweep.core.geometry import pose_from_twist, twist_from_pose
from sonosweep.core.sweep import Sweep
from sonosweep.core.trajectory import Trajectory

COLUMNS = ("x_mm", "y_mm", "z_mm", "rx_deg", "ry_deg", "rz_deg")


def write_poses(trajectory: Trajectory, csv_path: Path) -> None:
    """Write the table, and a JSON file of the same stem."""
    twists, times, sd = twist_from_pose(trajectory.poses), trajectory.times_s, trajectory.sd_mm
    with csv_path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["frame", "time_s", *COLUMNS, "sd_mm", "status"])
        for n, twist in enumerate(twists):
            pose = [f"{value:.6f}" for value in (*twist[3:], *np.degrees(twist[:3]))]
            time, error = ("" if part is None else f"{part[n]:.6f}" for part in (times, sd))
            table.writerow([n, time, *pose, error, trajectory.status[n]])
    csv_path.with_suffix(".json").write_text('{"format_version": 1}')


def read_pose_table(path: Path) -> Trajectory:
    with path.open(newline="") as file:
        table = np.array([[row[name] for name in COLUMNS] for row in csv.DictReader(file)], float)
    return Trajectory(poses=pose_from_twist(np.c_[np.radians(table[:, 3:]), table[:, :3]]))


def write_sweep(sweep: Sweep, path: Path) -> None:
    """Write the frames as NRRD, with their pixel size and times."""
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(sweep.frames)
    image.SetSpacing((*(sweep.spacing_mm or (1.0, 1.0)), 1.0))
    sitk.WriteImage(image, path)
