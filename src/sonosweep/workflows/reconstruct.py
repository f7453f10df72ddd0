"""The main job: a clip to a folder with a volume, poses, a summary and a report."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, Unpack, get_args

import numpy as np

from sonosweep.core.arguments import PathName, checked, take
from sonosweep.core.display import Displayed
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding
from sonosweep.core.sweep import Sweep
from sonosweep.core.threads import serial_blas, thread_map
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.core.trajectory import Trajectory
from sonosweep.io.atomic import whole_outputs
from sonosweep.io.images.write import write_image
from sonosweep.io.ownership import is_input, spares_inputs
from sonosweep.io.poses.read import read_poses
from sonosweep.io.poses.sidecar import write_poses
from sonosweep.report.page import report_html
from sonosweep.report.summary import summarise, verdict_in_words
from sonosweep.volume.volume import Volume
from sonosweep.workflows.compound import compound_scans
from sonosweep.workflows.inputs import PoseSource, SweepSource, as_scan, as_scans, paired
from sonosweep.workflows.options import (
    EvidenceKeywords,
    Format,
    MotionEvidence,
    VolumeKeywords,
    VolumeOptions,
)
from sonosweep.workflows.report_files import REPORT, can_make_way, make_way

_IMAGE_STEMS = ("volume", "coverage", "position_sd", "flow")
# What a reconstruction with other options may have left in the folder.
STALE = (
    *(f"{stem}.{suffix}" for stem in _IMAGE_STEMS for suffix in get_args(Format)),
    *(
        f"poses-{digits}.{suffix}"
        for digits in ("[0-9]", "[0-9][0-9]")
        for suffix in ("csv", "json")
    ),
)


class ReconstructKeywords(EvidenceKeywords, VolumeKeywords):
    """The options of `reconstruct`."""


@dataclass(frozen=True, eq=False, repr=False)
class Reconstruction(Displayed):
    """What `reconstruct` wrote. `plot()` shows the volume above the poses.

    Attributes
    ----------
    volume
        The volume of all the sweeps.
    trajectories
        The poses of each.
    summary
        The content of summary.json.

    Examples
    --------
    >>> poses = np.tile(np.eye(4), (21, 1, 1))
    >>> poses[:, 2, 3] = np.arange(21) * 0.5
    >>> poses = sonosweep.Trajectory(poses=poses)
    >>> sweep = sonosweep.Sweep(np.full((21, 30, 40), 90, np.uint8), 0.5, mask=np.ones((30, 40)))
    >>> sonosweep.reconstruct(sweep, "result", poses=poses).summary["verdict"]
    'good'
    """

    volume: Volume
    trajectories: tuple[Trajectory, ...]
    summary: dict[str, Any]

    @property
    def trajectory(self) -> Trajectory:
        """The poses of the first, usually the only, sweep."""
        return self.trajectories[0]

    @property
    def findings(self) -> tuple[Finding, ...]:
        """All that speaks against the sweeps and the volume."""
        return tuple(Finding(**finding) for finding in self.summary["findings"])

    def _brief(self) -> str:
        return f"{self.summary['verdict']}, {self.volume._brief()}"

    def _rows(self) -> list[tuple[str]]:
        return [(line,) for line in verdict_in_words(self.summary)]

    def _drawn(self) -> object:
        return [self.volume, *self.trajectories]


@checked
@spares_inputs
@serial_blas
def reconstruct(
    sweep: SweepSource | Sequence[SweepSource],
    output: PathName,
    *,
    poses: PoseSource | Sequence[PoseSource | None] | None = None,
    overwrite: bool = False,
    **options: Unpack[ReconstructKeywords],
) -> Reconstruction:
    """Write the volume, poses, summary and report of a sweep into a folder.

    Parameters
    ----------
    sweep
        The clip, or a list of them. Several without poses are solved together, and must cross or
        overlap; two that cross need no other scale.
    output
        The folder.
    poses
        Those of each sweep. Without them it is tracked, or else must carry its own.
    overwrite
        Replace earlier results.
    **options
        The keywords of `track`, such as `probe` and `length_mm`, and those below. `reference`
        applies to any poses. A length, fan, direction or log is the first sweep's, or a list has
        one for each.

    Other Parameters
    ----------------
    voxel_mm, world_axes
        As in `compound`.
    blending
        A `Blending`.
    coverage
        Also write a mask of the scanned voxels.
    format
        That of the volume's file: "nrrd", the default, "nii.gz" or "mha".

    Returns
    -------
    Reconstruction

    Raises
    ------
    InputError
        If an output is in the way, and as `track` and `compound` do.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sonosweep.simulation import stepped_path
    >>> scan = sonosweep.simulate(stepped_path(41, 0.1), rng=0)
    >>> done = reconstruct(scan.sweep, "result", length_mm=4, voxel_mm=0.5)
    >>> round(done.trajectory.length_mm), Path("result/report.html").exists()
    (4, True)
    """
    evidence, settings = take(MotionEvidence, options), take(VolumeOptions, options)
    pairs = paired(sweep, poses)
    folder, stems = Path(output), _pose_stems(len(pairs))
    read = [stem for stem in stems if is_input(folder / f"{stem}.csv")]
    names = output_names(settings, [stem for stem in stems if stem not in read])
    if can_make_way(folder):
        names.remove(REPORT)
    with whole_outputs(folder, names, overwrite, STALE) as scratch:
        scans = as_scans(pairs, evidence)
        for stem in read:
            _require_unchanged(scans[stems.index(stem)].trajectory, folder / f"{stem}.csv")
        done = write_scans(scans, scratch, settings, read)
        make_way(folder)
        return done


def write_reconstruction(
    sweep: Sweep, trajectory: Trajectory, folder: Path, settings: VolumeOptions | None = None
) -> Reconstruction:
    """Write what `reconstruct` writes, for a job that adds files of its own.

    `folder` is the scratch folder of `whole_outputs`, entered with at least `output_names`.
    """
    return write_scans([as_scan(sweep, trajectory)], folder, settings or VolumeOptions())


def output_names(settings: VolumeOptions, pose_stems: Sequence[str] = ("poses",)) -> list[str]:
    """The files that a reconstruction writes, but for that of a flow, which it cannot foresee."""
    wanted = True, settings.coverage, settings.blending.position_sd
    return [
        *(f"{stem}.{settings.format}" for stem in compress(_IMAGE_STEMS, wanted)),
        *(f"{stem}.{suffix}" for stem in pose_stems for suffix in ("csv", "json")),
        "summary.json",
        "report.html",
    ]


def _require_unchanged(trajectory: Trajectory, table: Path) -> None:
    """Poses that were read from the output folder stay as they are, so they must be the result."""
    stored = read_poses(table).poses
    if stored.shape != trajectory.poses.shape or not np.allclose(stored, trajectory.poses):
        raise InputError(
            f"{table} is both an input and an output, and these options would change it.",
            hint="Choose another output.",
        )


def write_scans(
    scans: list[TrackedSweep], folder: Path, settings: VolumeOptions, kept_stems: Sequence[str] = ()
) -> Reconstruction:
    """The same for several sweeps, but for the poses in the files of `kept_stems`."""
    volume = compound_scans(scans, settings)
    summary = summarise(scans, volume, settings.blending)
    images = {
        "volume": volume,
        "coverage": volume.coverage if settings.coverage else None,
        "position_sd": volume.position_sd,
        "flow": volume.flow,
    }

    def write_images() -> None:
        for stem, image in images.items():
            if image is not None:
                path = folder / f"{stem}.{settings.format}"
                write_image(image, path, volume.metadata)

    def write_report() -> None:
        (folder / "report.html").write_text(report_html(scans, volume, summary), encoding="utf-8")

    thread_map(lambda write: write(), (write_images, write_report))
    for scan, stem in zip(scans, _pose_stems(len(scans)), strict=True):
        if stem not in kept_stems:
            write_poses(scan.trajectory, folder / f"{stem}.csv")
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    return Reconstruction(volume, tuple(scan.trajectory for scan in scans), summary)


def _pose_stems(sweeps: int) -> list[str]:
    return ["poses", *(f"poses-{number}" for number in range(2, sweeps + 1))]
