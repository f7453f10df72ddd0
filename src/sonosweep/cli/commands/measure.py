"""`sonosweep measure`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sonosweep.cli.options import EvidenceFlags, ManyPoseFlags, ReadFlags
from sonosweep.cli.terminal import print_findings


def measure(
    sweep: Path,
    /,
    *more_sweeps: Path,
    labels: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    drawn_on: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    seed: list[tuple[int, float, float]] | None = None,
    follow: bool = False,
    vessel: bool = False,
    distance: list[tuple[int, float, float, int, float, float]] | None = None,
    outline_sd: float | None = None,
    output: Annotated[Path | None, Parameter(name=("--output", "-o"))] = None,
    voxel: float | None = None,
    scale: EvidenceFlags = EvidenceFlags(),
    poses: ManyPoseFlags = ManyPoseFlags(),
    reading: ReadFlags = ReadFlags(),
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Measure outlined organs in millilitres, and distances, with 95% intervals.

    Parameters
    ----------
    sweep
        The clip.
    more_sweeps
        Further clips that cross it or lie beside it. Each place is counted once.
    labels
        Structures drawn on some or all frames, or on the volume of these poses. For several
        sweeps: a file for each in turn, with the word none for one that has no labels.
    drawn_on
        The NRRD, NIfTI or MetaImage file of frames that they were drawn on (default: the clip).
    seed
        FRAME COLUMN ROW of a point in a cyst, nodule or lumen to outline, counted from 0.
        May be repeated.
    follow
        Carry the few outlines of --labels through the sweep, to each structure's ends.
    vessel
        Give each label's area and diameter along its centreline, and its narrowing.
    distance
        FRAME COLUMN ROW FRAME COLUMN ROW of two points in the first sweep, counted from 0.
        May be repeated.
    outline_sd
        How far outlines and points may lie off the true edge, in millimetres (default: a pixel,
        or what the echoes show for outlines that were found).
    output
        A folder for a report, the numbers, a 3D label map, surfaces, vessel profiles, and the
        outlines that were found.
    voxel
        The side of the label map's voxels in millimetres.
    overwrite
        Replace earlier results in that folder.
    json
        Print the results as JSON.
    """
    from sonosweep.workflows.measure import measure as run
    from sonosweep.workflows.measure_outlines import OUTLINE_FILES
    from sonosweep.workflows.report_files import measurements_report

    sweeps = [reading.read(path) for path in (sweep, *more_sweeps)]
    found = run(
        sweeps,
        poses.read_each(sweeps),
        _or_none(labels),
        drawn_on=_or_none(drawn_on),
        seeds=seed or (),
        follow=follow,
        vessel=vessel,
        distances=[(marks[:3], marks[3:]) for marks in distance or ()],
        outline_sd_mm=outline_sd,
        output=output,
        voxel_mm=voxel,
        overwrite=overwrite,
        **scale.read(reading),
    )
    print_findings(found.findings)
    if json:
        print(found.to_json())
        return
    for each in found.labels:
        print(f"{each.title}: {each}, from {each.outlined_frames} outlines")
        for what, words in each.vessel.table() if each.vessel else ():
            print(f"  {what}: {words}")
    for line in found.distances:
        print(f"{line.title}: {line}")
    allowed = [each.outline_sd_mm for each in found.labels]
    allowed += [found.outline_sd_mm] * bool(found.distances)
    figures = " and ".join(dict.fromkeys(f"{sd_mm:.2g}" for sd_mm in allowed))
    print(f"The intervals allow {figures} mm of error in drawing (--outline-sd).")
    if output:
        print(f"Open {measurements_report(output)}")
    if seed or follow:
        kept = f"are in {output / OUTLINE_FILES[0]}" if output else "can be kept with -o DIR"
        print(f"The outlines {kept}. Look at them before you rely on the numbers.")


def _or_none(paths: list[Path] | None) -> list[Path | None]:
    return [None if str(path).lower() == "none" else path for path in paths or ()]
