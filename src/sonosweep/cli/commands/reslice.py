"""`sonosweep reslice`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from sonosweep.cli.options import BlendFlags, EvidenceFlags, PoseFlags, ReadFlags
from sonosweep.cli.terminal import print_findings
from sonosweep.core.errors import InputError


def reslice(
    sweep: Path,
    /,
    *,
    output: Annotated[Path, Parameter(name=("--output", "-o"))],
    plane: Literal["frame", "side", "top"] | None = None,
    normal: tuple[float, float, float] | None = None,
    through: tuple[float, float, float] | None = None,
    offset: float = 0.0,
    pixel: float | None = None,
    scale: EvidenceFlags = EvidenceFlags(),
    poses: PoseFlags = PoseFlags(),
    blend: BlendFlags = BlendFlags(),
    reading: ReadFlags = ReadFlags(),
    overwrite: bool = False,
) -> None:
    """Cut any plane straight from the frames, as a picture with a scale bar.

    Parameters
    ----------
    sweep
        The clip.
    output
        A PNG file, or NRRD, NIfTI or MetaImage to keep the plane's place in the world.
    plane
        As the frames lie, along the sweep and down (side, the default), or at one depth (top).
    normal
        X Y Z of the normal of any other plane, in the world.
    through
        X Y Z of a point of the plane, in millimetres (default: the middle of the sweep).
    offset
        Millimetres to move the plane along its normal.
    pixel
        The picture's pixel size in millimetres (default: that of the frames).
    overwrite
        Replace the file if it exists.
    """
    from sonosweep.workflows.reslice import reslice as run

    if plane and normal:
        raise InputError("--plane and --normal each choose the plane.", hint="Give one of them.")
    frames = reading.read(sweep)
    cut = run(
        frames,
        poses.read(frames),
        normal or plane or "side",
        through_mm=through,
        offset_mm=offset,
        pixel_mm=pixel,
        blending=blend.blending(),
        output=output,
        overwrite=overwrite,
        **scale.read(reading),
    )
    print_findings(cut.findings)
    rows, cols = cut.picture.shape
    print(f"Wrote {output}: {cols * cut.voxel_mm:.1f} x {rows * cut.voxel_mm:.1f} mm.")
