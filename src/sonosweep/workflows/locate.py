"""Locating a part in a full image, from paths or values, and saving what was found."""

import json
from contextlib import ExitStack
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from sonosweep.core.arguments import PathName, checked
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.image import Image
from sonosweep.core.threads import serial_blas
from sonosweep.io.atomic import whole_outputs
from sonosweep.io.images.itk import from_sitk, itk_memory, to_sitk
from sonosweep.io.images.read import ImageSource, read_pixels
from sonosweep.io.images.transforms import read_transform, to_sitk_transform, write_transform
from sonosweep.io.images.write import write_image
from sonosweep.io.ownership import sparing
from sonosweep.io.poses.landmarks import read_landmark_pairs
from sonosweep.registration.inputs import as_volume
from sonosweep.registration.modality import ModalityChoice
from sonosweep.registration.motion import Motion
from sonosweep.registration.place import Zeros, find_place
from sonosweep.registration.result import Location
from sonosweep.registration.search.random import RandomSearch
from sonosweep.volume.uncertainty import VolumeUncertainty, mirror_header

FORMAT_VERSION = 1
OUTPUTS = ("result.json", "transform.tfm", "resampled.nrrd", "overlay.png", "convergence.png")


@checked
@serial_blas
def locate(
    part: ImageSource,
    full: ImageSource,
    mask: ImageSource | None = None,
    *,
    full_mask: ImageSource | None = None,
    method: Literal["global", "random"] | RandomSearch = "global",
    modality: ModalityChoice = "auto",
    zeros: Zeros = "auto",
    motion: Motion = "rigid",
    start: PathName | ArrayLike | None = None,
    landmarks: PathName | ArrayLike | None = None,
    max_shift_mm: float | None = None,
    max_angle_deg: float | None = None,
    spacing_mm: ArrayLike | None = None,
    full_spacing_mm: ArrayLike | None = None,
    output: PathName | None = None,
    overwrite: bool = False,
) -> Location:
    """Find where a picture, slice or volume lies in a larger image, with no starting guess.

    Parameters
    ----------
    part, full
        Paths, SimpleITK images, `Image`s or arrays. An array is [y, x], [y, x, colour] or
        [z, y, x], and is measured in pixels unless its size is given.
    mask, full_mask
        Each has the pixels of its image, and is positive where they count.
    method
        "random", or a `RandomSearch` with other parameters, for the search of Han et al.
    modality
        Whether the two are of the "same" or a "different" kind.
    zeros
        Whether a value of exactly 0 is black or was never scanned. NaN is always unknown.
    motion
        "similarity" lets the part change its size, and "affine" also be stretched and sheared.
    start
        Where the part roughly lies: an ITK transform file, or a matrix like `Location.matrix`.
    landmarks
        In place of `start`: a table or MNI .tag file of paired points, or rows of a point in the
        part and then in the full image, in LPS millimetres.
    max_shift_mm, max_angle_deg
        How far the centre of the part's image may move, and how far it may turn, from where its
        header, or the start, puts it.
    spacing_mm, full_spacing_mm
        The pixel sizes (x, y[, z]), in place of the images' own.
    output
        A folder for the result and its pictures.
    overwrite
        Replace earlier results.

    Returns
    -------
    Location
        Trust its `matrix` only if its `verdict` is "found".

    Raises
    ------
    InputError
        If an image cannot be read or is too small, or only one of the two has a pixel size.

    References
    ----------
    Han et al., Partial Image Data Registration using Stochastic Optimization, 2005.

    Examples
    --------
    >>> from scipy.ndimage import gaussian_filter
    >>> full = gaussian_filter(np.random.default_rng(0).random((120, 160)), 2)
    >>> location = locate(full[30:80, 60:120], full)
    >>> location.verdict, location.matrix[:2, 2].round()
    ('found', array([60., 30.]))
    """
    random = RandomSearch() if method == "random" else method

    with ExitStack() as stack:
        if output is not None:
            stack.enter_context(sparing([part, full, mask, full_mask, start, landmarks]))
            scratch = stack.enter_context(whole_outputs(Path(output), OUTPUTS, overwrite))
        read = read_pixels(part, spacing_mm), read_pixels(full, full_spacing_mm)
        images = read[0][0], read[1][0]
        _require_same_units(images, (read[0][1], read[1][1]))
        masks = [None if each is None else read_pixels(each)[0] for each in (mask, full_mask)]
        location = find_place(
            *images,
            mask=masks[0],
            full_mask=masks[1],
            modality=modality,
            zeros=zeros,
            motion=motion,
            start=read_transform(start) if isinstance(start, str | PathLike) else start,
            landmarks=read_landmark_pairs(Path(landmarks))
            if isinstance(landmarks, str | PathLike)
            else landmarks,
            max_shift_mm=max_shift_mm,
            max_angle_deg=max_angle_deg,
            random=random if isinstance(random, RandomSearch) else None,
        )
        shown = _masked(images[0], masks[0]), _masked(images[1], masks[1])
        location = replace(
            location, findings=(*location.findings, *_inherited(images)), images=shown
        )
        if output is not None:
            _save(*shown, location, scratch)
    return location


@checked
def resample(part: ImageSource, full: ImageSource, matrix: ArrayLike) -> Image:
    """Lay the part on the full image's pixels.

    A picture laid in a volume is as thick as the volume's largest spacing, so it leaves no holes.

    Parameters
    ----------
    part, full
        As in `locate`.
    matrix
        From the part's points to the full image's, such as `Location.matrix`.

    Returns
    -------
    Image
        0 beyond the part.

    Raises
    ------
    InputError
        If the matrix has another size than the images need.

    Examples
    --------
    >>> resample(np.ones((1, 2)), np.zeros((2, 4)), [[1, 0, 2], [0, 1, 1], [0, 0, 1]]).array
    array([[0., 0., 0., 0.],
           [0., 0., 1., 1.]])
    """
    moving, fixed = read_pixels(part)[0], read_pixels(full)[0]
    full_from_part = np.asarray(matrix, float)
    size = max(moving.array.ndim, fixed.array.ndim) + 1
    if full_from_part.shape != (size, size):
        raise InputError(f"These images need a {size} x {size} matrix; got {full_from_part.shape}.")
    grid = fixed
    if size == 4:
        moving, grid = as_volume(moving, fixed.spacing_mm.max()), as_volume(fixed)
    transform = to_sitk_transform(full_from_part)
    with itk_memory():
        blank = to_sitk(Image(np.zeros(grid.array.shape, np.uint8), grid.world_from_index))
        laid = from_sitk(sitk.Resample(to_sitk(moving), blank, transform, sitk.sitkLinear))
    return Image(laid.array.reshape(fixed.array.shape), fixed.world_from_index)


def summary(location: Location) -> dict[str, Any]:
    """What `result.json` holds."""
    return {
        "format_version": FORMAT_VERSION,
        "verdict": location.verdict,
        "matrix": location.matrix.tolist(),
        "score": location.score,
        "overlap": location.overlap,
        "modality": location.modality,
        "rivals": [asdict(rival) | {"matrix": rival.matrix.tolist()} for rival in location.rivals],
        "findings": [finding.stored() for finding in location.findings],
    }


def _inherited(images: tuple[Image, Image]) -> list[Finding]:
    """A place in, or of, one of our own volumes is no surer than that volume."""
    doubts = [VolumeUncertainty.from_header(image.metadata) for image in images if image.metadata]
    findings = [finding for each in doubts for finding in each.findings()]
    if not all(each.mirror_settled for each in doubts):
        message = "One of the images is a volume that may be mirrored, and so may this place."
        findings.append(Finding(FindingCode.MIRROR, message, "Reconstruct it with --direction."))
    return findings


def _save(part: Image, full: Image, location: Location, folder: Path) -> None:
    # Matplotlib takes longer to load than most searches take to run.
    from sonosweep.report.convergence import draw_convergence
    from sonosweep.report.overlay import overlay_png, without_text

    (folder / "result.json").write_text(json.dumps(summary(location), indent=2) + "\n")
    (folder / "overlay.png").write_bytes(overlay_png(part, full, location))
    if location.history:
        draw_convergence(location.history, folder / "convergence.png")
    if location.verdict == "found":
        write_transform(location.matrix, folder / "transform.tfm")
        settled = FindingCode.MIRROR not in (finding.code for finding in location.findings)
        laid = resample(without_text(part, 0), full, location.matrix)
        write_image(laid, folder / "resampled.nrrd", {} if settled else mirror_header(settled))


def _masked(image: Image, mask: Image | None) -> Image:
    """What a mask leaves out, such as burned-in text, appears in no output."""
    if mask is None:
        return image
    return Image(image.array * (mask.array.reshape(image.shape) > 0), image.world_from_index)


def _require_same_units(images: tuple[Image, Image], sized: tuple[bool, bool]) -> None:
    """Pixels compare only with pixels, or with a picture that was saved with a size of 1."""
    names = (
        ("The part", "--spacing"),
        ("The full image", "--full-spacing"),
    )
    for own, other in ((0, 1), (1, 0)):
        if sized[own] or not sized[other]:
            continue
        if images[other].ndim == 3 or not np.allclose(images[other].spacing_mm, 1):
            name, option = names[own]
            stack = images[own].array.ndim == 3 and len(images[own].array) > 1
            lacking = "pixel size or the distance between its frames" if stack else "pixel size"
            raise InputError(
                f"{name} does not record its {lacking}, but the other image does.",
                hint=f"Give it in millimetres with {option}{', as X Y Z' if stack else ''}.",
            )
