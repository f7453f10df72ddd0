"""A plane through a sweep, as values or as a file."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from numpy.typing import ArrayLike

from sonosweep.core.arguments import PathName, checked, take
from sonosweep.core.errors import InputError
from sonosweep.core.threads import serial_blas
from sonosweep.io.atomic import whole_file
from sonosweep.io.images.write import VOLUME_SUFFIXES, write_image
from sonosweep.io.ownership import spares_inputs
from sonosweep.report.pictures import slice_png
from sonosweep.volume.compounder import Blending
from sonosweep.volume.reslicing import Plane, Slice, slice_of
from sonosweep.workflows.compound import header_of
from sonosweep.workflows.inputs import PoseSource, SweepSource, as_scan
from sonosweep.workflows.options import EvidenceKeywords, MotionEvidence

_SUFFIXES = (".png", *VOLUME_SUFFIXES)


@checked
@spares_inputs
@serial_blas
def reslice(
    sweep: SweepSource,
    poses: PoseSource | None = None,
    plane: Plane | ArrayLike = "side",
    *,
    through_mm: ArrayLike | None = None,
    offset_mm: float = 0.0,
    pixel_mm: float | None = None,
    blending: Blending | None = None,
    output: PathName | None = None,
    overwrite: bool = False,
    **evidence: Unpack[EvidenceKeywords],
) -> Slice:
    """Cut a plane straight from the frames, with no volume between.

    Parameters
    ----------
    sweep
        The clip.
    poses
        Its poses. Without them it is tracked, or else must carry its own.
    plane
        "frame" (as the frames lie), "side" (along the sweep and down), "top" (at one depth) or a
        normal in the world.
    through_mm
        A point of the plane; by default the middle of the sweep.
    offset_mm
        How far to move the plane along its normal.
    pixel_mm
        The slice's pixel size; by default that of the frames.
    blending
        How frames become pixels.
    output
        A PNG file, which gets a scale bar, or a volume file, which keeps the plane's place.
    overwrite
        Replace earlier results.
    **evidence
        The keywords of `track`, for a sweep without poses. `reference` applies to any poses.

    Returns
    -------
    Slice

    Raises
    ------
    InputError
        If the plane misses the sweep, or the output cannot be written.

    Examples
    --------
    >>> poses = np.tile(np.eye(4), (21, 1, 1))
    >>> poses[:, 2, 3] = np.arange(21) * 0.5
    >>> poses = sonosweep.Trajectory(poses=poses)
    >>> sweep = sonosweep.Sweep(np.full((21, 30, 40), 90, np.uint8), 0.5, mask=np.ones((30, 40)))
    >>> reslice(sweep, poses, "top", offset_mm=2).voxel_mm
    0.5
    """
    path = None if output is None else Path(output)
    if path and not path.name.endswith(_SUFFIXES):
        raise InputError(
            f"Cannot write a slice as {path.name}.",
            hint=f"End the name with one of {', '.join(_SUFFIXES)}.",
        )
    with whole_file(path, overwrite) if path else nullcontext() as scratch:
        scan = as_scan(sweep, poses, take(MotionEvidence, evidence))
        cut = slice_of(scan, plane, through_mm, offset_mm, pixel_mm, blending or Blending())
        cut = replace(cut, metadata=header_of([scan]))
        if scratch:
            _write(cut, scratch)
    return cut


def _write(cut: Slice, path: Path) -> None:
    if path.suffix == ".png":
        note = "" if cut.mirror_settled else "may be mirrored"
        path.write_bytes(slice_png(cut.picture, cut.voxel_mm, note))
    else:
        write_image(cut, path)
