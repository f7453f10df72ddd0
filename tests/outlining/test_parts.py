"""What hangs on to a structure, or goes on from it, is judged rightly or lies in the interval."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from drawn import followed
from scipy import ndimage

import sonosweep
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.outlining.block import points_mm
from sonosweep.outlining.field import field_around
from sonosweep.outlining.find import from_seed
from sonosweep.outlining.guide import Guide
from sonosweep.outlining.parts import holds_another
from sonosweep.simulation import Phantom, stepped_path
from sonosweep.volume.grid import VoxelGrid
from sonosweep.volume.labels.labels import cut_outline
from sonosweep.workflows.outline import measure_outlines

VOXEL_MM = 0.4, 0.15, 0.15
Z, Y, X = (step * at for step, at in zip(VOXEL_MM, np.ogrid[:51, :200, :200], strict=True))


@cache
def speckle():
    made = sonosweep.simulate(stepped_path(51, 0.4), phantom=Phantom(()), rng=0)
    return TrackedSweep(made.sweep, made.truth, made.scanner.region)


def painted(echo_db, smoothing_px=0):
    """Even speckle, times a power that a beam has blurred."""
    scan = speckle()
    power = np.broadcast_to(10 ** (echo_db / 10), scan.sweep.frames.shape)
    power = ndimage.gaussian_filter(power, 0.25 / np.array(VOXEL_MM))
    grey = ndimage.gaussian_filter(scan.sweep.frames.astype(float), (0, smoothing_px, smoothing_px))
    frames = (grey + 255 / 60 * 10 * np.log10(power)).clip(0, 255)
    return replace(scan, sweep=replace(scan.sweep, frames=frames))


def ball(x, y, z, radius):
    return (X - x) ** 2 + (Y - y) ** 2 + (Z - z) ** 2 < radius**2


def ml(inside):
    return inside.sum() * np.prod(VOXEL_MM) / 1000


def measured(scan, seed):
    return measure_outlines(scan, from_seed(scan, seed))


def test_the_allowance_for_the_beam_does_not_overshoot():
    inside = ball(15, 15, 10, 7)

    found = measured(painted(-25.0 * inside), (25, 100, 100))

    assert found.volume_ml == pytest.approx(ml(inside), rel=0.015)


def bent(db_per_mm):
    """A chain of lobes under a gain that changes sideways: what is found, and its millilitres."""
    turns = np.linspace(-1.7, 1.7, 6)
    inside = np.any([ball(15 + 5.5 * np.sin(t), 15, 8 + 5.5 * np.cos(t), 3.2) for t in turns], 0)
    return measured(painted(-13.0 * inside + db_per_mm * (X - 10)), (19, 64, 100)), ml(inside)


@pytest.mark.parametrize("db_per_mm", [-0.45, 0.35])
def test_a_bent_structure_is_found_whole_although_its_grey_level_drifts(db_per_mm):
    found, true_ml = bent(db_per_mm)

    assert found.volume_ml == pytest.approx(true_ml, rel=0.1)


def test_a_bent_structure_that_drifts_too_far_to_be_followed_is_doubted():
    assert "leaks" in [each.code for each in bent(-0.7)[0].findings]


def test_a_shadow_that_touches_a_nodule_is_left_out():
    inside = ball(15, 13, 9, 5.5)
    shadow = (np.hypot(X - 15, Z - 15.2) < 1.8) & (Y > 5)

    outlines = from_seed(painted(-12.0 * (inside | shadow)), (22, 100, 87))

    assert not outlines.mask(38)[150:].any()


def test_what_a_shadow_hides_of_a_bright_nodule_is_in_the_interval():
    inside = ball(15, 13, 10, 5.5)
    shadow = (np.hypot(X - 18.5, Z - 10) < 1.6) & (Y > 4)

    found = measured(painted(10.0 * inside - 14.0 * shadow), (25, 85, 87))

    assert "shadow" in found.findings[0].message
    assert found.interval_ml[1] > ml(inside)


@pytest.mark.parametrize("is_drawn", [False, True])
def test_a_fainter_streak_from_a_nodule_is_left_out(is_drawn):
    inside, frames = ball(15, 15, 6.5, 5.5), np.array([11, 16, 21])
    streak = (np.hypot((X - 15) / 3.2, (Y - 17) / 1.9) < 1) & (Z > 7)
    scan = painted(np.where(inside, -20.0, -9.0 * streak))

    if is_drawn:
        outlines = followed(scan, frames, inside[frames])
    else:
        outlines = from_seed(scan, (16, 100, 100))

    assert measure_outlines(scan, outlines).volume_ml == pytest.approx(ml(inside), rel=0.08)


def test_what_lies_behind_a_narrow_neck_is_in_the_interval():
    first, second = ball(15, 15, 6, 5), ball(15, 15, 15, 3.8)
    neck = (np.hypot(X - 15, Y - 15) < 1.6) & (abs(Z - 11) < 3)

    found = measured(painted(-25.0 * (first | neck | second)), (15, 100, 100))

    assert "leaks" in [each.code for each in found.findings]
    assert found.interval_ml[0] < 1.05 * ml(first)
    assert found.interval_ml[1] > ml(first | neck | second)


@pytest.mark.parametrize(("patch_db", "is_doubted"), [(-2.0, True), (-15.0, False)])
def test_plain_tissue_around_a_cyst_is_told_from_a_nodule_that_holds_one(patch_db, is_doubted):
    patch = ball(15, 15, 10, 7.5)
    scan = painted(patch_db * patch - 12.0 * ball(15, 15, 12.5, 5), smoothing_px=3)
    guide = Guide(scan, [cut_outline(patch[13], 13, (0, 0))], np.zeros(0, int), sign=1)
    grid = VoxelGrid.around(np.array([[3, 3, 0], [27, 27, 20]]), np.eye(3), 0.8)
    places = points_mm(grid, np.indices(grid.shape).reshape(3, -1).T)
    solid = np.linalg.norm(places - [15, 15, 10], axis=1).reshape(grid.shape) < 7.5

    assert holds_another(field_around(guide, grid), solid) == is_doubted


def test_a_sheet_is_too_thin_to_be_sure_of():
    sheet = (abs(Y - 15) < 0.3) & (np.hypot(X - 15, Z - 10) < 9)
    scan = painted(10.0 * (sheet | ball(15, 15, 10, 1.5)), smoothing_px=1.5)

    assert "too thin" in str(measured(scan, (25, 100, 100)).findings)
