"""`sonosweep calibrate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from sonosweep.cli.options import PoseFlags, ReadFlags
from sonosweep.cli.terminal import print_findings
from sonosweep.core.errors import InputError

if TYPE_CHECKING:
    from sonosweep.probe.probe import Probe


def calibrate(
    *scans: Path,
    output: Annotated[Path, Parameter(alias="-o")],
    step: float | None = None,
    poses: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    length: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
    length_sd: float | None = None,
    cross: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    image_to_probe: Path | None = None,
    time_offset: float | None = None,
    compression: float | None = None,
    sensor_axes: str | None = None,
    reading: ReadFlags = ReadFlags(),
    overwrite: bool = False,
) -> None:
    """Learn how a probe's speckle decorrelates, from scans whose motion is known.

    Parameters
    ----------
    scans
        One or several clips, all at the settings that the sweeps will have.
    output
        The probe file to write. Its curves are drawn beside it, in a .png file.
    step
        Millimetres between the parallel frames of a stepped scan.
    poses
        A tracker's poses for each scan.
    length
        For each scan, millimetres between the centres of its first and last frames.
    length_sd
        How well each length is known, in millimetres (default: 5% of it).
    cross
        Clips or stills of the same anatomy with the probe turned a quarter round. No rig is needed.
    image_to_probe
        The matrix from the image to the sensor that the poses describe.
    time_offset
        Seconds to add to the times of the poses to bring them to the clock of the frames.
    compression
        D in grey = D ln(intensity) + gain, for --method psd (default: estimated).
    sensor_axes
        The axes of an orientation sensor on the probe, to keep in the file for --orientation.
    overwrite
        Replace earlier results.
    """
    from sonosweep.io.atomic import whole_file
    from sonosweep.io.probe import write_probe
    from sonosweep.report.calibration import probe_picture
    from sonosweep.workflows.calibrate import calibrate

    picture = output.with_suffix(".png")
    if picture == output:
        raise InputError(f"{output} is the name of the probe's picture.", "End it in .json.")
    if poses and len(poses) != len(scans):
        raise InputError(
            f"There are {len(poses)} pose files for {len(scans)} scans.",
            "Give one for each, in order.",
        )
    with whole_file(output, overwrite, beside=[picture.suffix]) as scratch:
        sweeps = [reading.read(scan) for scan in scans]
        given = PoseFlags(image_to_probe=image_to_probe, time_offset_s=time_offset)
        tracked = [
            replace(given, poses=poses[number] if poses else None).read(sweep)
            for number, sweep in enumerate(sweeps)
        ]
        probe = calibrate(
            sweeps,
            step_mm=step,
            poses=[each for each in tracked if each] or None,
            length_mm=length,
            length_sd_mm=length_sd,
            cross=reading.read_views(cross),
            compression=compression,
            sensor_axes=sensor_axes,
        )
        write_probe(probe, scratch)
        scratch.with_name(picture.name).write_bytes(probe_picture(probe))
    print_findings(probe.findings)
    print(*_account(probe), f"Probe: {output}; its curves: {picture}", sep="\n")


def _account(probe: "Probe") -> list[str]:
    fit, (near_mm, far_mm) = probe.fit, probe.range_mm
    lines = [
        f"Calibrated on {fit.frames} frames over {fit.travel_mm:.1f} mm; the curve fits the mean "
        f"correlations to {fit.misfit:.3f}.",
        f"It measures frames {near_mm:.2f} to {far_mm:.2f} mm apart. For accurate lengths, sweep "
        f"at under {probe.max_step_mm:.2f} mm a frame.",
    ]
    for number, delay in enumerate(fit.delays, start=1):
        if delay:
            match = f"picture i matches pose i {'+-'[delay < 0]} {abs(delay):g}"
            lines.append(f"Scan {number}: {match}; that delay was removed.")
    if held := fit.held_out:
        drift = "" if held.drift_percent is None else f"drift {held.drift_percent:.1f}%, "
        length = f"length error {held.length_error_percent:.1f}%"
        lines.append(f"On {held.stretches} held-out stretches: {drift}{length}.")
    else:
        lines.append("No stretch could be held out to try it.")
    return lines
