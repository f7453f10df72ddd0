"""The figures of docs/reference.md. Run `python -m benchmarks.locating_sweeps --help`."""

import argparse
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

import sonosweep
from benchmarks.tables import print_table
from sonosweep.core.geometry import pose_from_rotvec_translation, transform_points
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.simulation import Scanner, Simulation, hand_steps, handheld_path, stepped_path
from sonosweep.workflows.reference import placer

SCANNER = Scanner(shape=(120, 120), pixel_mm=0.18)
ROOM = pose_from_rotvec_translation([0.9, -1.7, 0.4, 60, -35, 110])


def references(scan: Simulation, rng: np.random.Generator) -> dict[str, sonosweep.Image]:
    """The volume of a sweep across the scan, half of it, and the phantom in another contrast."""
    middle_mm = scan.truth.poses[-1, 2, 3] / 2
    start = pose_from_rotvec_translation(
        [0, np.pi / 2, 0, -1, 0, middle_mm + SCANNER.size_mm[0] / 2]
    )
    crossing = sonosweep.simulate(start @ stepped_path(48, 0.5), SCANNER, scan.phantom, rng=rng)
    volume = sonosweep.compound(crossing.sweep, crossing.truth, 0.5)
    whole = sonosweep.Image(volume.array, ROOM @ volume.world_from_index)
    points = transform_points(
        volume.world_from_index, np.indices(volume.shape)[::-1].reshape(3, -1).T
    )
    points = points.reshape(*volume.shape, 3)
    values = 300 - 25 * scan.phantom.texture_at(points)
    for number, shape in enumerate(scan.phantom.shapes):
        ball = shape.ball_from_world
        values[np.square(points @ ball[:, :3].T + ball[:, 3]).sum(-1) < 1] += (-70, 90)[number % 2]
    values = ndimage.gaussian_filter(values, 1) + rng.normal(0, 3, values.shape)
    return {
        "The volume of a crossing sweep": whole,
        "Half of that volume": replace(whole, array=whole.array * (points[..., 2] < middle_mm)),
        "An MR-like image with 1 mm voxels": sonosweep.Image(
            values[::2, ::2, ::2], whole.world_from_index * [2, 2, 2, 1]
        ),
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5, help="simulated sweeps")
    results: dict[str, list[tuple[float, float, float]]] = {}
    earlier: dict[str, sonosweep.Image] = {}
    for seed in range(parser.parse_args(arguments).count):
        rng = np.random.default_rng(seed)
        path = handheld_path(-hand_steps(90, 0.22, rng=rng), rng=rng, pivot_mm=SCANNER.face_mm)
        scan = sonosweep.simulate(path, SCANNER, "tissue", rng=rng)
        length_mm = (1.2, 0.8)[seed % 2] * scan.truth.length_mm
        own = sonosweep.track(scan.sweep, length_mm=length_mm, length_sd_mm=0.2 * length_mm)
        images = references(scan, rng)
        for name, image in (images | earlier).items():
            start = time.process_time()
            placed = placer(image)(TrackedSweep(scan.sweep, own, own.region))
            seconds, points = time.process_time() - start, SCANNER.region.points_mm
            apart = transform_points(placed.poses - ROOM @ scan.truth.poses, points)
            errors_mm = np.sqrt(np.square(apart).sum(axis=2).mean(axis=1))
            over_sd = np.sqrt(np.mean(errors_mm**2) / np.mean(placed.sd_mm**2))
            error_mm = errors_mm.mean() if placed.reference == "placed" else np.nan
            results.setdefault(name, []).append((error_mm, over_sd, seconds))
        earlier = {"The volume of another phantom": next(iter(images.values()))}
    rows = []
    for name, table in ((name, np.array(each)) for name, each in results.items()):
        placed = table[np.isfinite(table[:, 0])]
        spans = [
            f"{min(each):.2f} to {max(each):.2f}" if len(each) else "" for each in placed.T[:2]
        ]
        rows.append(
            [name, f"{len(placed)} of {len(table)}", *spans, f"{np.median(table[:, 2]):.1f}"]
        )
    print_table(["Reference", "Placed", "Error, mm", "Over sd", "CPU s"], rows)


if __name__ == "__main__":
    main()
