"""`sonosweep track`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sonosweep.cli.options import EvidenceFlags, ReadFlags
from sonosweep.cli.terminal import print_findings
from sonosweep.core.errors import InputError


def track(
    sweep: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    scale: EvidenceFlags = EvidenceFlags(),
    reading: ReadFlags = ReadFlags(),
    overwrite: bool = False,
) -> None:
    """Find the pose of every frame from the pixels alone.

    Parameters
    ----------
    sweep
        The clip, or a folder of its frames.
    output
        The table of poses to write. Their covariances go beside it, in a .json file.
    overwrite
        Replace earlier results.
    """
    from sonosweep.core.display import with_sd
    from sonosweep.io.atomic import whole_file
    from sonosweep.io.poses.sidecar import write_poses
    from sonosweep.workflows.track import track

    details = output.with_suffix(".json")
    if details.resolve() in (output.resolve(), scale.probe and scale.probe.resolve()):
        raise InputError(
            f"The poses' covariances would go to {details}, which is the probe file or the table.",
            hint="Choose another output, such as poses.csv.",
        )
    with whole_file(output, overwrite, beside=[details.suffix]) as scratch:
        trajectory = track(reading.read(sweep), **scale.read(reading))
        write_poses(trajectory, scratch)
    print_findings(trajectory.findings)
    length = with_sd(trajectory.length_mm, trajectory.length_sd_mm)
    print(f"{len(trajectory)} frames span {length}. Poses: {output}")
