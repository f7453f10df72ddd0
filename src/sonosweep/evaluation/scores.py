"""The measures by which papers and challenges score a set of poses."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.geometry import steps_between, transform_points
from sonosweep.core.region import Region
from sonosweep.evaluation.errors import (
    frame_errors_mm,
    path_length_mm,
    point_errors_mm,
)

_MIN_MM = 1e-6  # a share of a shorter length means nothing


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Points that are scored: the frame of each, (points,), and its (col, row), (points, 2)."""

    frames: Ints
    pixels: Floats


@dataclass(frozen=True, kw_only=True)
class Scores:
    """Errors against the true poses, all taken from the first frame. None: not defined."""

    error_mm: float
    "The mean over frames of the RMS distance over the scanned region (Laporte and Arbel, 2007)."
    max_error_mm: float
    drift_percent: float | None
    "`error_mm` over the length of the true path."
    final_drift_percent: float | None
    "The error of the last frame's centre over the length of the true path."
    length_error_mm: float
    "Found less true distance between the centres of the first and last frames."
    length_error_percent: float | None
    gpe_mm: float
    "TUS-REC's mean distance over all pixels of all frames but the first."
    gle_mm: float | None
    "The same over the landmarks."
    lpe_mm: float
    "As `gpe_mm`, with each frame taken from the frame before."
    lle_mm: float | None


def score(found: Floats, true: Floats, region: Region, landmarks: Landmarks | None) -> Scores:
    """Score poses that are both in their first frame's space."""
    errors = frame_errors_mm(found, true, region.points_mm)
    path_mm = path_length_mm(true, region.points_mm)
    found_mm, true_mm = length_mm(found, region), length_mm(true, region)
    final_mm = float(point_errors_mm(found[-1], true[-1], region.centre_mm[None])[0])
    overall, stepwise = (found[1:], true[1:]), (steps_between(found), steps_between(true))
    return Scores(
        error_mm=float(errors.mean()),
        max_error_mm=float(errors.max()),
        drift_percent=_percent(float(errors.mean()), path_mm),
        final_drift_percent=_percent(final_mm, path_mm),
        length_error_mm=found_mm - true_mm,
        length_error_percent=_percent(found_mm - true_mm, true_mm),
        gpe_mm=_over_pixels(*overall, region),
        gle_mm=_over_landmarks(*overall, region, landmarks) if landmarks else None,
        lpe_mm=_over_pixels(*stepwise, region),
        lle_mm=_over_landmarks(*stepwise, region, landmarks) if landmarks else None,
    )


def length_mm(poses: Floats, region: Region) -> float:
    """The straight distance between the centres of the first and last frames."""
    return path_length_mm(poses[[0, -1]], region.points_mm)


def _percent(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole > _MIN_MM else None


def _over_pixels(found: Floats, true: Floats, region: Region) -> float:
    """The mean over every pixel of the frame, scanned or not, by Gaussian quadrature."""
    nodes, weights = np.polynomial.legendre.leggauss(20)
    rows, cols = region.mask.shape
    x, y = np.meshgrid((nodes + 1) * cols / 2 - 0.5, (nodes + 1) * rows / 2 - 0.5)
    points = _in_frame_space(np.column_stack([x.ravel(), y.ravel()]), region)
    distances = point_errors_mm(found, true, points).mean(axis=0)
    return float(np.average(distances, weights=np.outer(weights, weights).ravel()))


def _over_landmarks(found: Floats, true: Floats, region: Region, landmarks: Landmarks) -> float:
    """The poses start at frame 1."""
    offsets = (found - true)[landmarks.frames - 1]
    shifts = transform_points(offsets, _in_frame_space(landmarks.pixels, region)[:, None])
    return float(np.linalg.norm(shifts, axis=-1).mean())


def _in_frame_space(pixels: Floats, region: Region) -> Floats:
    return np.column_stack([pixels @ region.mm_from_px.T, np.zeros(len(pixels))])
