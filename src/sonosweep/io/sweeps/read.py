"""A sweep, from its file and from what the user says about it."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from sonosweep.core.arguments import PathName, checked
from sonosweep.core.arrays import Bools
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.sweep import Box, Pane, Sweep, as_spacing, overlap
from sonosweep.io.poses.matrices import same_scale
from sonosweep.io.sweeps.detect import read_frames
from sonosweep.io.sweeps.loading import PIXEL_SIZES_MM, ReadOptions, noted, with_spacing
from sonosweep.screen.depth_scale import spacing_from_depth
from sonosweep.screen.region import find_region


class PaneNeeded(InputError):
    """The screen is split and the user has not chosen. `sweep` is what was read all the same."""

    sweep: Sweep


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReadOptions`, as a caller may give them."""

    spacing_mm: ArrayLike | None
    depth_mm: float | None
    depth_rows: tuple[float, float] | None
    frames: slice | range | tuple[int | None, int | None] | None
    crop: Sequence[int] | None
    pane: int | None
    mask: PathName | ArrayLike | None
    config: PathName | None
    dataset: str | None


@checked
def read_sweep(path: PathName, **reading: Unpack[ReadKeywords]) -> Sweep:
    """Read a clip.

    `crop`, `pane` and `mask` cut nothing off, so pixels keep their coordinates.

    Parameters
    ----------
    path
        Its file, or a folder of its frames.
    **reading
        What the file does not say, and which part of it to read, as below.

    Other Parameters
    ----------------
    spacing_mm
        The pixel size (x, y), in place of the file's. One number is a pixel's height, and its width
        follows from the shape that the file gives its pixels.
    depth_mm
        The imaging depth on the screen, which gives the pixel size. It spans the scanned region
        along its middle.
    depth_rows
        The rows of two marks on the ruler, for `depth_mm` to span instead.
    frames
        The frames to read, as a slice or as (start, stop).
    crop
        Left, top, right and bottom of the box in which to look for the scanned region.
    pane
        The pane of a split screen, from 1.
    mask
        The scanned region itself, as an array or a picture of a frame's size.
    config
        The probe's calibration: PLUS's XML, TUS-REC's CSV or one 4 x 4 matrix.
    dataset
        The array of frames in an HDF5, MATLAB or .npz file that has several.

    Returns
    -------
    Sweep

    Raises
    ------
    InputError
        If the file is damaged or in no known format, or an option does not fit it.

    Examples
    --------
    >>> np.save("clip.npy", np.zeros((30, 48, 64), np.uint8))
    >>> read_sweep("clip.npy", spacing_mm=0.2, frames=(10, 25))
    <Sweep: 15 frames of 64 x 48 pixels of 0.2 x 0.2 mm>
    """
    return read_with(Path(path), ReadOptions.of(reading))


def read_with(path: Path, options: ReadOptions) -> Sweep:
    """As `read_sweep`."""
    sweep = read_frames(path, options)
    screen: Box = (0, 0, sweep.shape[1], sweep.shape[0])
    box = None if options.crop is None else _checked_crop(options.crop, screen)
    region = None if options.mask is None else replace(sweep, mask=_read_mask(options.mask)).mask
    if sweep.window_px and overlap(sweep.window_px, screen) != sweep.window_px:
        raise InputError(
            f"{options.config} is for frames that hold the box {sweep.window_px}, but these have "
            f"{screen[2]} x {screen[3]} pixels.",
            hint="Give the configuration that this sweep was recorded with.",
        )
    if chosen := _choose_pane(sweep, options.pane, box, region):
        sweep = replace(sweep, window_px=chosen.box_px)
        sweep = sweep if options.config else with_spacing(sweep, chosen.spacing_mm)
    window = overlap(sweep.window_px or screen, box) if box else sweep.window_px
    if box and not window:
        raise InputError(f"--crop {box} lies outside the scan, which is in {sweep.window_px}.")
    narrowed = _with_scanned_flow(replace(sweep, window_px=window, mask=region))
    if options.depth_mm is not None:
        height_mm, finding = spacing_from_depth(
            sweep, narrowed, options.depth_mm, options.depth_rows
        )
        return noted(_with_user_spacing(narrowed, height_mm), [finding])
    spacing_mm = options.spacing_mm
    return narrowed if spacing_mm is None else _with_user_spacing(narrowed, spacing_mm)


def _with_scanned_flow(sweep: Sweep) -> Sweep:
    """Colour outside the scanned region is no flow."""
    if sweep.flow is None:
        return sweep
    try:
        scanned = find_region(sweep).mask
    except InputError:  # there are no echoes, which whoever needs them will say
        return replace(sweep, flow=None)
    return replace(sweep, flow=sweep.flow.within(scanned))


def _checked_crop(crop: Sequence[int], screen: Box) -> Box:
    if len(crop) == 4:
        box = int(crop[0]), int(crop[1]), int(crop[2]), int(crop[3])
        if overlap(box, screen) == box:
            return box
    raise InputError(
        f"--crop {' '.join(map(str, crop))} is not a box in a {screen[2]} x {screen[3]} frame.",
        hint="Give LEFT TOP RIGHT BOTTOM in pixels.",
    )


def _read_mask(mask: PathName | ArrayLike) -> Bools:
    if not isinstance(mask, str | PathLike):
        return np.asarray(mask, dtype=bool)
    picture = read_frames(Path(mask), ReadOptions()).frames.max(axis=0)
    return np.asarray(picture > picture.max() / 2)


def _choose_pane(
    sweep: Sweep, number: int | None, crop: Box | None, mask: Bools | None
) -> Pane | None:
    """The pane that the user names, or the only one, or the only one around the crop or mask."""
    panes = sweep.source.panes if sweep.source else ()
    if number is not None:
        if not 1 <= number <= len(panes):
            raise InputError(
                f"There is no pane {number}: the file describes {len(panes)}.",
                hint="Panes count from 1. Choose any other part of the screen with --crop.",
            )
        return panes[number - 1]
    if len(panes) < 2:
        return next(iter(panes), None)
    if mask is not None:
        rows, cols = np.nonzero(mask)
        crop = int(cols.min()), int(rows.min()), int(cols.max()) + 1, int(rows.max()) + 1
    if len(around := [pane for pane in panes if crop and pane.holds(crop)]) == 1:
        return around[0]
    choices = "; ".join(
        f"--pane {n} for the box {pane.box_px} at {pane.spacing_mm[1]:.4g} mm a pixel"
        for n, pane in enumerate(panes, start=1)
    )
    error = PaneNeeded(f"The screen is split into {len(panes)} panes.", hint=f"Give {choices}.")
    error.sweep = sweep
    raise error


def _with_user_spacing(sweep: Sweep, spacing_mm: ArrayLike) -> Sweep:
    x, y = as_spacing(spacing_mm)
    own, findings = sweep.spacing_mm, []
    if np.size(spacing_mm) == 1:
        if (aspect := sweep.pixel_aspect) is None:
            raise InputError("RF data has no square pixels.", hint=sweep.spacing_advice)
        x = y * aspect
        if abs(aspect - 1) > 0.01:
            message = f"The file's pixels are not square: {y:.4g} mm high makes them {x:.4g} wide."
            findings.append(
                Finding(FindingCode.PIXEL_ASPECT, message, "Override it with --spacing X Y.")
            )
    if not PIXEL_SIZES_MM[0] <= min(x, y) <= max(x, y) <= PIXEL_SIZES_MM[1]:
        raise InputError(
            f"No scanner has pixels of {x:.4g} x {y:.4g} mm.",
            hint="Give --spacing and --depth in millimetres. Pixels are 0.02 to 0.5 mm as a rule.",
        )
    if own and not same_scale(np.diag((x, y)), np.diag(own)):
        message = (
            f"The pixel size given, {x:.4g} x {y:.4g} mm, replaces the file's own "
            f"{own[0]:.4g} x {own[1]:.4g} mm."
        )
        findings.append(Finding(FindingCode.SPACING_REPLACED, message))
    shear_mm = sweep.shear_mm * y / own[1] if own else 0.0
    return noted(replace(sweep, spacing_mm=(x, y), shear_mm=shear_mm), findings)
