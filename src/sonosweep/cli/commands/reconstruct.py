"""`sonosweep reconstruct`."""

import json as json_text
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from sonosweep.cli.options import EvidenceFlags, ManyPoseFlags, ReadFlags, VolumeFlags
from sonosweep.cli.terminal import print_findings
from sonosweep.core.findings import Finding


def reconstruct(
    sweep: Path,
    /,
    *more_sweeps: Path,
    output: Annotated[Path, Parameter(name=("--output", "-o"))],
    scale: EvidenceFlags = EvidenceFlags(),
    poses: ManyPoseFlags = ManyPoseFlags(),
    volume: VolumeFlags = VolumeFlags(),
    reading: ReadFlags = ReadFlags(),
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Turn a clip into a volume, with its poses, a summary and a report.

    Parameters
    ----------
    sweep
        The clip.
    more_sweeps
        Further clips for the same volume: across the first, beside it, or with poses in its world.
    output
        The folder to write into.
    overwrite
        Replace earlier results in that folder.
    json
        Print the summary as JSON.
    """
    from sonosweep.workflows.reconstruct import reconstruct as run

    sweeps = [reading.read(path) for path in (sweep, *more_sweeps)]
    keywords = volume.keywords() | scale.read(reading)
    done = run(sweeps, output, poses=poses.read_each(sweeps), overwrite=overwrite, **keywords)
    if json:
        print(json_text.dumps(done.summary, indent=2))
    else:
        print_summary(done.summary, output)


def print_summary(summary: dict[str, Any], folder: Path) -> None:
    """Tell the user the verdict on a reconstruction, and where its report is."""
    from sonosweep.report.summary import verdict_in_words

    print_findings(Finding(**finding) for finding in summary["findings"])
    print(*verdict_in_words(summary), sep="\n")
    print(f"Open {folder / 'report.html'}")
