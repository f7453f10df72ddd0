"""Turns the echoes from one pose into a picture, as a scanner does."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sonosweep.core.arrays import Floats, Singles
from sonosweep.simulation.anatomy import limb_echoes
from sonosweep.simulation.artefacts import static_echoes, white_echoes
from sonosweep.simulation.beam import Beams, beams_of
from sonosweep.simulation.echoes import ScattererGrid, blur_rows, sum_echoes
from sonosweep.simulation.phantom import Phantom
from sonosweep.simulation.scanner import Scanner

_SPECKLE_GREY = 140.0  # of an echo with the mean power of even speckle, at a gain of 0 dB
_HEART_HZ = 1.2
_COARSE = 48  # samples each way of what changes slowly: texture and shadows
_MIRROR_GAIN = 2.0  # a sheet's echoes add in phase, so they outdo those of its scatterers
_ANATOMY_STRIDE = 3  # samples of the grid to one of the anatomy, which the point spread blurs


def render(
    scanner: Scanner,
    phantom: Phantom,
    world_from_frame: Floats,
    time_s: float,
    frame_seed: int,
    in_air: bool = False,
) -> Singles:
    """The grey levels of one frame, not yet clipped. The matrix may squeeze as well as move."""
    beams = beams_of(scanner)
    if in_air:
        phantom, points = Phantom(), white_echoes(scanner, scanner.noise_db, frame_seed)
    elif phantom.limb or scanner.attenuation_db_per_mm:  # these dim the echoes but not the noise
        quiet = replace(beams, noise=0 * beams.noise)
        points = _echoes(quiet, phantom, world_from_frame, time_s, frame_seed)
        _shade(points, scanner, phantom, world_from_frame)
        points += white_echoes(scanner, scanner.noise_db, frame_seed)
    else:
        points = _echoes(beams, phantom, world_from_frame, time_s, frame_seed)
    if in_air or scanner.clutter_db is not None or scanner.reverberation_db is not None:
        points += static_echoes(scanner, in_air)
    power = _power(beams, points)
    if scanner.compounding_deg:
        for phases in _steering(scanner):
            power += _power(beams, (points.view(np.complex64) * phases).view(np.float32))
        power /= 3
    where = beams.pixel_cols, beams.pixel_rows
    level_db = 10 * np.log10(power + 1e-12) + scanner.gain_db
    if phantom.texture_db or any(shape.shadow_db_per_mm for shape in phantom.shapes):
        slow = _slow_changes_db(beams.grid, phantom, world_from_frame)
        cols = where[0] * ((_COARSE - 1) / (beams.grid.cols - 1))
        rows = where[1] * ((_COARSE - 1) / (beams.grid.rows - 1))
        level_db += cv2.remap(slow, cols, rows, cv2.INTER_LINEAR)
    grey = _SPECKLE_GREY + 255 / scanner.range_db * level_db
    if scanner.speckle_reduction:
        grey += scanner.speckle_reduction * (_despeckled(scanner, grey) - grey)
    if scanner.smoothing_mm:
        grey = cv2.GaussianBlur(grey.clip(0, 255), (0, 0), scanner.smoothing_mm / scanner.pixel_mm)
    return np.asarray(grey, np.float32)


def _power(beams: Beams, points: Singles) -> Singles:
    """The power at each pixel, once the point spread has blurred the echoes."""
    field, rows = np.zeros_like(points), beams.grid.rows
    blur_rows(points.reshape(rows, -1), beams.width_cols, field.reshape(rows, -1))
    blurred = cv2.GaussianBlur(field, (1, 15), 0, sigmaY=beams.pulse_rows)
    at_pixels = cv2.remap(blurred, beams.pixel_cols, beams.pixel_rows, cv2.INTER_LINEAR)
    real, imaginary = cv2.split(at_pixels)
    return np.asarray(real * real + imaginary * imaginary)


@lru_cache(maxsize=4)
def _steering(scanner: Scanner) -> NDArray[np.complex64]:
    """The factors that steer the echoes left and right: (2, rows, cols, 1).

    Steering by the angle a gives a scatterer at x the further phase 4 pi x sin(a) / wavelength.
    """
    beams = beams_of(scanner)
    grid, sine = beams.grid, math.sin(math.radians(scanner.compounding_deg))
    col_mm = grid.col_step * (grid.radius + beams.depths_mm if grid.radius else np.ones(grid.rows))
    per_col = (4 * np.pi * sine / grid.wavelength * col_mm)[:, None]
    kept = (2 + np.cos(per_col)) / 3  # of the power, when an echo is shared between two columns
    right = np.exp(1j * per_col * np.arange(grid.cols)) / np.sqrt(kept)
    return np.array([right, right.conj()], np.complex64)[..., None]


def _despeckled(scanner: Scanner, grey: NDArray[Any]) -> NDArray[Any]:
    """Lee's filter (1980): the local mean, but for where the picture varies more than speckle."""
    window = scanner.f_number * scanner.wavelength_mm / 2 / scanner.pixel_mm
    mean = cv2.GaussianBlur(grey, (0, 0), window)
    variance = cv2.GaussianBlur(grey * grey, (0, 0), window) - mean * mean
    # Log compression gives one look's speckle a deviation of 5.57 dB, and three looks' 2.73 dB.
    speckle = ((2.73 if scanner.compounding_deg else 5.57) * 255 / scanner.range_db) ** 2
    return np.asarray(mean + (1 - speckle / np.maximum(variance, speckle)) * (grey - mean))


def _shade(points: Singles, scanner: Scanner, phantom: Phantom, world_from_frame: Floats) -> None:
    """Scale the echoes by attenuation and anatomy, and add those of the anatomy's sheets."""
    grid = beams_of(scanner).grid
    # The shares of the grid at which cv2.resize takes a smaller picture's samples to lie.
    down, across = (
        ((np.arange(n // _ANATOMY_STRIDE) + 0.5) * n / (n // _ANATOMY_STRIDE) - 0.5) / (n - 1)
        for n in (grid.rows, grid.cols)
    )
    depths = grid.first_depth + grid.row_step * (grid.rows - 1) * down
    level_db = (-scanner.attenuation_db_per_mm * depths[:, None]).astype(np.float32)
    mirrored = np.zeros_like(level_db)
    if phantom.limb:
        places = _in_world(_grid_points(grid, down, across), world_from_frame)
        anatomy_db, mirrored = limb_echoes(phantom.limb, phantom.seed, places, depths)
        level_db = level_db + anatomy_db
    factor, size = np.exp(level_db.clip(-200) * (math.log(10) / 20)), (grid.cols, grid.rows)
    echoes = points.view(np.complex64)[..., 0]
    echoes *= cv2.resize(factor * (1 - mirrored**2), size)
    points[..., 0] += cv2.resize(factor * mirrored * _MIRROR_GAIN, size)


def _echoes(
    beams: Beams, phantom: Phantom, world_from_frame: Floats, time_s: float, frame_seed: int
) -> Singles:
    """The complex echo at each depth of each beam: (rows, cols, 2)."""
    grid, reach = beams.grid, float(beams.reach_mm.max())
    frame_from_world = np.linalg.inv(world_from_frame)
    axes = np.argsort(abs(frame_from_world[2, :3]))
    frame_from_cube = np.column_stack(
        [frame_from_world[:3, axes] * grid.cell, frame_from_world[:3, 3]]
    )
    covered = _in_world(_coarse_points(grid), world_from_frame).reshape(-1, 3)[:, axes[:2]]
    low = np.floor((covered.min(axis=0) - reach) / grid.cell).astype(int).tolist()
    high = np.ceil((covered.max(axis=0) + reach) / grid.cell).astype(int).tolist()
    points = np.zeros((grid.rows, grid.cols, 2), np.float32)
    sum_echoes(
        points,
        grid,
        beams.profile,
        beams.reach_mm,
        beams.noise,
        np.ascontiguousarray(frame_from_cube),
        (low[0], high[0], low[1], high[1]),
        (int(axes[0]), int(axes[1]), int(axes[2])),
        _shape_table(phantom, world_from_frame, time_s),
        float(phantom.bright_share),
        int(phantom.seed) ^ int(phantom.speckle_seed),
        frame_seed,
    )
    return points


def _shape_table(phantom: Phantom, world_from_frame: Floats, time_s: float) -> Floats:
    beat = math.sin(2 * math.pi * _HEART_HZ * time_s)
    table = np.empty((len(phantom.shapes), 16))
    for row, shape in zip(table, phantom.shapes, strict=True):
        row[:12] = (shape.ball_from_world @ world_from_frame).ravel()
        row[12:] = 10 ** (shape.echo_db / 20), shape.flows, shape.pulse * beat, min(shape.radii_mm)
    return table


def _slow_changes_db(grid: ScattererGrid, phantom: Phantom, world_from_frame: Floats) -> Singles:
    """Texture, and the shadows that shapes cast along the beams, on the coarse grid."""
    points = _in_world(_coarse_points(grid), world_from_frame)
    change = phantom.texture_at(points)
    step_mm = grid.row_step * (grid.rows - 1) / (_COARSE - 1)
    for shape in phantom.shapes:
        if shape.shadow_db_per_mm:
            in_ball = _in_world(points, shape.ball_from_world)
            radius = np.sqrt(np.einsum("ijk,ijk->ij", in_ball, in_ball))
            inside = (0.5 + (1 - radius) * min(shape.radii_mm) / step_mm).clip(0, 1)
            change -= shape.shadow_db_per_mm * step_mm * np.cumsum(inside, axis=0)
    return change


def _coarse_points(grid: ScattererGrid) -> Floats:
    """Points of frame space spread over the whole grid: (coarse, coarse, 3)."""
    share = np.linspace(0, 1, _COARSE)
    return _grid_points(grid, share, share)


def _grid_points(grid: ScattererGrid, down: Floats, along: Floats) -> Floats:
    """The points of frame space at these shares of the grid's height and width."""
    depth = grid.first_depth + grid.row_step * (grid.rows - 1) * down[:, None]
    across = grid.col_step * (grid.cols - 1) * (along - 0.5)
    points = np.zeros((len(down), len(along), 3))
    if grid.radius:
        from_apex, sine = grid.radius + depth, across.clip(-1, 1)
        across, depth = from_apex * sine, from_apex * np.sqrt(1 - sine**2) - grid.radius
    points[..., 0], points[..., 1] = grid.face_x + across, grid.face_y + depth
    return points


def _in_world(points: Floats, matrix: Floats) -> Floats:
    return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])
