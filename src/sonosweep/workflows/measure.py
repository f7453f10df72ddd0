"""Millilitres from outlines and millimetres from marks, as values or as files."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Unpack

import numpy as np

from sonosweep.core.arguments import PathName, checked, take
from sonosweep.core.errors import InputError, require_positive
from sonosweep.core.findings import Finding, FindingCode, of_sweep
from sonosweep.core.threads import serial_blas, thread_map
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.io.ownership import spares_inputs
from sonosweep.volume.labels.labels import Structure, same_structures
from sonosweep.volume.quality import assess
from sonosweep.volume.volumetry import measure as measuring
from sonosweep.volume.volumetry.measure import LabelVolume, Mark
from sonosweep.volume.volumetry.painted import painted_volume
from sonosweep.volume.volumetry.result import MeasureResult
from sonosweep.workflows.inputs import PoseSource, SweepSource, as_scans, as_sweep, paired
from sonosweep.workflows.measure_files import measurement_outputs, write_measurements
from sonosweep.workflows.measure_labels import LabelSource, place_labels, read_drawn
from sonosweep.workflows.measure_outlines import (
    OUTLINE_FILES,
    find_outlines,
    require_search,
    write_found,
)
from sonosweep.workflows.options import EvidenceKeywords, MotionEvidence
from sonosweep.workflows.outline import with_doubts

_POOR_SWEEP = Finding(
    FindingCode.POOR_SWEEP, "This sweep is too poor to measure in.", "Do not rely on these numbers."
)
_EXACT_POSES = Finding(
    FindingCode.NO_POSE_ERROR,
    "The poses state no uncertainty, so the intervals leave out their error.",
    "Poses from the default method, with their poses.json, state it.",
)


@checked
@spares_inputs
@serial_blas
def measure(
    sweep: SweepSource | Sequence[SweepSource],
    poses: PoseSource | Sequence[PoseSource | None] | None = None,
    labels: LabelSource | Sequence[LabelSource | None] | None = None,
    *,
    drawn_on: PathName | Sequence[PathName | None] | None = None,
    seeds: Sequence[Mark] = (),
    follow: bool = False,
    vessel: bool = False,
    distances: Sequence[tuple[Mark, Mark]] = (),
    outline_sd_mm: float | None = None,
    output: PathName | None = None,
    voxel_mm: float | None = None,
    overwrite: bool = False,
    **evidence: Unpack[EvidenceKeywords],
) -> MeasureResult:
    """Measure each label's volume, and the distance between each pair of marks.

    Parameters
    ----------
    sweep
        The clip, or a list of them. Where they overlap, each place counts once.
    poses
        Those of each sweep. Without them it is tracked, or else must carry its own.
    labels
        They lie on the frames, of which most may be empty, or on the volume of these poses. A file
        or an `Image` says which by its geometry; an array has the frames' shape. A list gives
        those on the frames of each sweep in turn, with None for a sweep that has none.
    drawn_on
        The file of frames that they were drawn on, if that is not the sweep's own; or a list.
    seeds
        Points (frame, column, row), each within a cyst, nodule or lumen to outline. Their labels
        are numbered in turn, after those of `labels`.
    follow
        Carry the outlines of `labels` through the sweep, to each structure's ends.
    vessel
        Take each label for a segment of a vessel, and measure it along its centreline.
    distances
        Pairs of marks, each (frame, column, row) in the first sweep.
    outline_sd_mm
        How far outlines and marks may lie off the true edge; by default one pixel, or for
        outlines that were found, what the echoes show.
    output
        A folder for a report, the numbers, a label map, surfaces, vessel profiles, and the
        outlines that were found.
    voxel_mm
        The side of that map's voxels.
    overwrite
        Replace earlier results.
    **evidence
        The keywords of `track`, for a sweep without poses. `reference` applies to any poses.

    Returns
    -------
    MeasureResult

    Raises
    ------
    InputError
        If there is nothing to measure, the labels lie neither on the frames nor on their volume, or
        no edge closes around a seed.

    Examples
    --------
    >>> poses = np.tile(np.eye(4), (21, 1, 1))
    >>> poses[:, 2, 3] = np.arange(21) * 0.5
    >>> poses = sonosweep.Trajectory(poses=poses)
    >>> sweep = sonosweep.Sweep(np.full((21, 30, 40), 90, np.uint8), 0.5, mask=np.ones((30, 40)))
    >>> z, y, x = np.indices((21, 30, 40)) * 0.5
    >>> ball = (x - 10) ** 2 + (y - 7) ** 2 + (z - 5) ** 2 < 4**2  # 4 mm in radius
    >>> round(measure(sweep, poses, ball).labels[0].volume_ml, 2)
    0.26
    """
    pairs = [(as_sweep(each), its_poses) for each, its_poses in paired(sweep, poses)]
    drawn = read_drawn(labels, drawn_on, [each for each, _ in pairs])
    require_search([each for each, _ in pairs], bool(drawn), seeds, follow)
    if not (drawn or len(seeds)):
        if not len(distances):
            raise InputError("There is nothing to measure.", "Give --seed, --labels or --distance.")
        if vessel:
            raise InputError("There is no vessel to measure.", "Give --seed or --labels.")
    if outline_sd_mm:
        require_positive(outline_sd_mm, "The outlines' deviation")

    folder = None if output is None else Path(output)
    names = OUTLINE_FILES[:1] if (searches := follow or len(seeds) > 0) else ()
    with (
        measurement_outputs(folder, overwrite, names, OUTLINE_FILES) if folder else nullcontext()
    ) as files:
        scans = as_scans(pairs, take(MotionEvidence, evidence))
        placed = place_labels(drawn, scans)
        if searches:
            placed = find_outlines(placed, scans, seeds, follow)
        used = {each.sweep for each in placed.structures} | ({0} if len(distances) else set())
        pixel_mm = max(float(np.diag(scans[index].sweep.mm_from_px).max()) for index in used)
        if box := placed.volume:
            used, pixel_mm = set(range(len(scans))), max(pixel_mm, round(box.spacing_mm[0], 6))
        edge_sd_mm = float(pixel_mm) if outline_sd_mm is None else outline_sd_mm

        def measure_one(group: list[Structure]) -> LabelVolume:
            # The user's figure overrules a doubt that was saved, but not one that was just found.
            doubts = [each.doubt for each in group if each.doubt]
            doubts = doubts if searches or outline_sd_mm is None else []
            given = [edge_sd_mm] if len(doubts) < len(group) else [outline_sd_mm or 0.0]
            sd_mm = max(given + [each.sd_mm for each in doubts])
            if box:
                volume = painted_volume(scans, group[0], box.world_from_index, sd_mm, vessel)
            else:
                volume = measuring.label_volume(scans, group, sd_mm, vessel)
            volume = measuring.as_vessel(volume, sd_mm) if vessel else volume
            return with_doubts(volume, group if doubts else [], len(scans))

        groups = same_structures(placed.structures)
        volumes = thread_map(measure_one, groups, "Measuring")
        found = MeasureResult(
            labels=tuple(volumes),
            distances=tuple(
                measuring.distance_between(scans[0], *marks, edge_sd_mm) for marks in distances
            ),
            outline_sd_mm=edge_sd_mm,
            mirror_settled=all(scan.trajectory.mirror_settled for scan in scans),
            findings=(
                *_pose_findings(scans, used),
                *placed.findings,
                *(one for each in volumes for one in each.findings),
            ),
        )
        if files:
            write_measurements(found, scans, files, voxel_mm)
            if searches:
                write_found(groups, scans, files.scratch)
    return found


def _pose_findings(scans: Sequence[TrackedSweep], used: set[int]) -> list[Finding]:
    """The doubts about each sweep, and about the poses of those that were measured in."""
    doubts = []
    for index, scan in enumerate(scans):
        findings, is_poor = assess(scan)
        doubts += of_sweep([_POOR_SWEEP] * is_poor, index, len(scans))
        doubts += of_sweep(findings, index, len(scans))
    if not all(scans[index].trajectory.uncertainty for index in used):
        doubts.append(_EXACT_POSES)
    return doubts
