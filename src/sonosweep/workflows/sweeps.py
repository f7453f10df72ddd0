"""A sweep and its poses, from files."""

from pathlib import Path
from typing import Any

import numpy as np

from sonosweep.core.errors import InputError
from sonosweep.core.sweep import Sweep
from sonosweep.core.trajectory import Trajectory
from sonosweep.io.poses import read_pose_table


def read_sweep(path: str | Path, *, spacing_mm: Any = None, **choices: Any) -> Sweep:
    """Read the frames of a clip."""
    import SimpleITK as sitk

    if Path(path).suffix == ".npy":
        return Sweep(np.load(path), spacing_mm)
    try:
        image = sitk.ReadImage(path)
    except RuntimeError as error:
        raise InputError(f"Cannot read {path}.") from error
    own = image.GetSpacing()[:2]
    return Sweep(sitk.GetArrayFromImage(image), spacing_mm or (None if own == (1, 1) else own))


def as_sweep(sweep: Sweep | str | Path) -> Sweep:
    """The sweep itself, or the one in a file."""
    return sweep if isinstance(sweep, Sweep) else read_sweep(sweep)


def read_poses(path: str | Path, sweep: Sweep | None = None, **choices: Any) -> Trajectory:
    """Read one pose for each frame of a sweep."""
    found = read_pose_table(Path(path))
    if sweep is not None and len(sweep) != len(found):
        raise InputError(f"There are {len(found)} poses for {len(sweep)} frames.")
    return found
