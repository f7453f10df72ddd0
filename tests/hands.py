"""Small simulated sweeps, and the measures by which the tracking tests judge them."""

from dataclasses import replace
from functools import cache

import numpy as np

import sonosweep
from sonosweep.evaluation.errors import forwards_from_first, frame_errors_mm, path_length_mm
from sonosweep.simulation import Scanner, hand_steps, handheld_path, second_view, stepped_path


@cache
def calibrated(kind="linear"):
    """A probe from a stepped scan of even speckle."""
    scan = sonosweep.simulate(stepped_path(150, 0.1), kind, "speckle", rng=99)
    return sonosweep.calibrate(scan.sweep, step_mm=0.1)


def by_hand(seed, steps_mm=None, kind="linear", phantom="tissue", fan_deg=0, pressure=0, **display):
    """A freehand sweep; `display` changes the scanner's settings."""
    rng = np.random.default_rng(seed)
    scanner = replace(Scanner.of(kind), **display)
    steps_mm = hand_steps(120, 0.15, rng=rng) if steps_mm is None else steps_mm
    path = handheld_path(steps_mm, rng=rng, pivot_mm=scanner.face_mm, fan_deg=fan_deg)
    return sonosweep.simulate(path, scanner, phantom, pressure=pressure, rng=rng)


usual = cache(by_hand)


def errors_mm(trajectory, true_poses):
    points_mm = trajectory.region.points_mm
    return frame_errors_mm(trajectory.poses, forwards_from_first(true_poses, points_mm), points_mm)


def drift(trajectory, true_poses):
    """The mean error as a share of the path's length."""
    travel_mm = path_length_mm(true_poses, trajectory.region.points_mm)
    return errors_mm(trajectory, true_poses).mean() / travel_mm


def error_over_sd(trajectory, true_poses):
    return np.sqrt(np.mean(errors_mm(trajectory, true_poses) ** 2) / np.mean(trajectory.sd_mm**2))


def with_frames(sweep, frames):
    return sonosweep.Sweep(frames, sweep.spacing_mm)


def codes(result):
    return {finding.code for finding in result.findings}


@cache
def crossing_pair(seed=0, turn_deg=97, shift_mm=2, fan_deg=12):
    """Two quick sweeps over one nodule. The second has other gain, pixels and pressure."""
    rng = np.random.default_rng(seed)
    scanner = Scanner(shape=(150, 150), pixel_mm=0.18)
    other = replace(scanner, shape=(160, 140), pixel_mm=0.19, gain_db=4)
    paths = [
        handheld_path(hand_steps(80, 0.3, rng=rng), rng=rng, pivot_mm=each.face_mm, fan_deg=fan)
        for each, fan in ((scanner, fan_deg), (other, 0))
    ]
    first = sonosweep.simulate(paths[0], scanner, "tissue", rng=rng)
    moved = {"turn_deg": turn_deg, "shift_mm": shift_mm, "pressure": 0.005}
    return first, second_view(first, paths[1], other, **moved, rng=rng)
