"""`sonosweep locate`."""

from dataclasses import asdict, dataclass
from json import dumps
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from sonosweep.cli.terminal import print_findings
from sonosweep.core.errors import InputError

NO_CLEAR_PLACE = 3
Sizes = Annotated[list[float] | None, Parameter(consume_multiple=True)]


@Parameter(name="*", group="Random search")
@dataclass(frozen=True, kw_only=True)
class RandomOptions:
    similarity: Literal["ssd", "correlation", "mi", "lc2"] | None = None
    "What it maximises (default: correlation within a modality, mi across modalities)."
    starts: int | None = None
    "Points spread evenly at the start (default: 1000)."
    kept: int | None = None
    "Points kept in each round (default: 20)."
    contraction: float | None = None
    "Factor on the covariance after each round (default: 0.7)."
    sd_px: float | None = None
    "First standard deviation of the shifts, in pixels (default: 5)."
    sd_deg: float | None = None
    "First standard deviation of the rotations, in degrees (default: 5)."
    delta: float | None = None
    "Stop when the kept similarities differ by less (default: set from the starts)."
    max_rounds: int | None = None
    "Stop after this many rounds (default: 60)."
    seed: int | None = None
    "Seed of the random numbers (default: 0)."


def locate(
    part: Path,
    full: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    mask: Path | None = None,
    full_mask: Path | None = None,
    method: Literal["global", "random"] = "global",
    modality: Literal["auto", "same", "different"] = "auto",
    zeros: Literal["auto", "unscanned", "black"] = "auto",
    motion: Literal["rigid", "similarity", "affine"] = "rigid",
    start: Path | None = None,
    landmarks: Path | None = None,
    max_shift: float | None = None,
    max_angle: float | None = None,
    spacing: Sizes = None,
    full_spacing: Sizes = None,
    random: RandomOptions | None = None,
    json: bool = False,
    overwrite: bool = False,
) -> int:
    """Find where a picture, slice or volume lies in a larger image, with no starting guess.

    The exit status is 3 unless there is one clear place.

    Parameters
    ----------
    part
        The smaller image: NIfTI, NRRD, MetaImage, PNG, JPEG, TIFF or a folder of DICOM slices.
    full
        The image to search.
    output
        Folder for result.json, overlay.png and, when found, transform.tfm and resampled.nrrd.
    mask
        An image with the part's pixels, positive where they count.
    full_mask
        The same for the full image.
    method
        random is the adaptive random search of Han et al. (2005).
    modality
        Whether the two images have the same kind of contrast. Saying so saves time.
    zeros
        Whether a value of exactly 0 was never scanned, or is black.
    motion
        similarity lets the part change its size, and affine also be stretched and sheared.
    start
        An ITK or 3D Slicer transform that lays the part roughly in its place.
    landmarks
        Pairs of points that do so: a table of part_x, part_y, part_z, full_x, full_y and full_z
        in LPS millimetres, or an MNI .tag file.
    max_shift
        Millimetres that the part's centre may lie from where its header, or the start, puts it.
    max_angle
        Degrees that the part may be turned from how its header, or the start, has it.
    spacing
        The part's pixel size in millimetres: one number, or one for each axis.
    full_spacing
        The same for the full image.
    json
        Print what result.json holds instead of a sentence.
    overwrite
        Replace earlier results.
    """
    from sonosweep.registration.search.random import RandomSearch
    from sonosweep.workflows import locate as workflow

    given = {
        name: value
        for name, value in asdict(random or RandomOptions()).items()
        if value is not None
    }
    if given and method != "random":
        option = next(iter(given)).replace("_", "-")
        raise InputError(f"--{option} belongs to the random search.", hint="Add --method random.")
    location = workflow.locate(
        part,
        full,
        mask,
        full_mask=full_mask,
        method=RandomSearch(**given) if method == "random" else method,
        modality=modality,
        zeros=zeros,
        motion=motion,
        start=start,
        landmarks=landmarks,
        max_shift_mm=max_shift,
        max_angle_deg=max_angle,
        spacing_mm=spacing,
        full_spacing_mm=full_spacing,
        output=output,
        overwrite=overwrite,
    )
    print_findings(location.findings)
    if json:
        print(dumps(workflow.summary(location), indent=2))
    else:
        runner_up = f", next best {location.rivals[0].score:.2f}" if location.rivals else ""
        verdict = location.verdict.replace("_", " ").capitalize()
        more = f"See {output / 'overlay.png'}." if output else "Add -o DIR or --json for the place."
        print(f"{verdict}: score {location.score:.2f}{runner_up}. {more}")
    return 0 if location.verdict == "found" else NO_CLEAR_PLACE
