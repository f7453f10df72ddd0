"""Tracking errors on simulated and on real sweeps, as in docs/accuracy.md."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import sonosweep
from benchmarks.tables import print_table
from sonosweep.evaluation.errors import forwards_from_first, frame_errors_mm, path_length_mm
from sonosweep.simulation import Scanner, hand_steps, handheld_path, stepped_path

CASES = {
    "Even speckle": {"phantom": "speckle"},
    "Tissue": {},
    "Tissue, `--length` alone": {"calibrated": False},
    "Convex probe": {"kind": "convex"},
    "Sector probe": {"kind": "sector"},
    "0.04 mm a frame": {"step_mm": 0.04},
    "0.4 mm a frame": {"step_mm": 0.4},
    "A pause": {"hand": {"pause": (60, 100)}},
    "A stretch gone over three times": {"hand": {"reversal": (70, 100)}},
    "A 10 degree fan": {"fan_deg": 10},
    "A 10 degree fan over even speckle": {"fan_deg": 10, "phantom": "speckle"},
    "A 25 degree fan": {"fan_deg": 25, "step_mm": 0.08},
    "A pulsing artery": {"phantom": "artery"},
    "Probe pressure, 1% strain": {"pressure": 0.01},
    "10 dB less gain": {"display": {"gain_db": -10}},
    "45 dB of dynamic range, not 60": {"display": {"range_db": 45}},
    "12 dB more noise": {"display": {"noise_db": -18}},
    "Frame averaging of 0.5": {"display": {"persistence": 0.5}},
    "Smoothing of one pixel": {"display": {"smoothing_mm": 0.15}},
}


def scores(found: "sonosweep.Trajectory", true_poses: np.ndarray) -> np.ndarray:
    """Drift in percent; the squared error over the stated variance; constant speed's drift."""
    points_mm = found.region.points_mm
    truth = forwards_from_first(true_poses, points_mm)
    errors_mm, travel_mm = (
        frame_errors_mm(found.poses, truth, points_mm),
        path_length_mm(truth, points_mm),
    )
    level = stepped_path(len(truth), path_length_mm(truth[[0, -1]], points_mm) / (len(truth) - 1))
    return np.array(
        [
            100 * errors_mm.mean() / travel_mm,
            np.mean(errors_mm**2) / np.mean(found.sd_mm**2),
            100 * frame_errors_mm(level, truth, points_mm).mean() / travel_mm,
        ]
    )


@cache
def _probe(kind: str) -> "sonosweep.Probe":
    return sonosweep.calibrate(
        sonosweep.simulate(stepped_path(200, 0.1), kind, rng=0).sweep, step_mm=0.1
    )


def simulated(seeds: range) -> Iterator[list[str]]:
    """A row a case: a stepped calibration at the default settings, then 160 frames by hand."""
    for name, case in CASES.items():
        kind, joint, psd = case.get("kind", "linear"), [], []
        scanner = replace(Scanner.of(kind), **case.get("display", {}))
        for rng in map(np.random.default_rng, seeds):
            steps_mm = hand_steps(160, case.get("step_mm", 0.15), rng=rng, **case.get("hand", {}))
            path = handheld_path(
                steps_mm, rng=rng, pivot_mm=scanner.face_mm, fan_deg=case.get("fan_deg", 0)
            )
            phantom, pressure = case.get("phantom", "tissue"), case.get("pressure", 0)
            scan = sonosweep.simulate(path, scanner, phantom, pressure=pressure, rng=rng)
            scale = {"probe": _probe(kind)}
            if not case.get("calibrated", True):
                scale = {"length_mm": scan.truth.length_mm, "length_sd_mm": 0.05}
            joint.append(scores(sonosweep.track(scan.sweep, **scale), path))
            if "probe" in scale:
                psd.append(scores(sonosweep.track(scan.sweep, method="psd", **scale), path)[0])
        drift, squared, _ = np.mean(joint, axis=0)
        yield [name, f"{drift:.1f}%", f"{squared**0.5:.1f}", f"{np.mean(psd):.1f}%" if psd else ""]


def real(paths: list[Path]) -> Iterator[list[str]]:
    """Rows for each half of each sweep, calibrated on the other half."""
    for path in paths:
        truth = sonosweep.read_poses(path.with_suffix(".poses.csv")).poses
        halves = {"first": slice(len(truth) // 2), "second": slice(len(truth) // 2, None)}
        for (name, half), other in zip(halves.items(), reversed(halves.values()), strict=True):
            known = sonosweep.Trajectory(poses=truth[other])
            probe = sonosweep.calibrate(sonosweep.read_sweep(path, frames=other), poses=known)
            sweep = sonosweep.read_sweep(path, frames=half)
            found = sonosweep.track(sweep, probe)
            drift, squared, steady = scores(found, truth[half])
            length_mm = path_length_mm(truth[half][[0, -1]], found.region.points_mm)
            told = sonosweep.track(sweep, length_mm=length_mm, length_sd_mm=0.02 * length_mm)
            alone = scores(told, truth[half])
            psd = scores(sonosweep.track(sweep, probe, method="psd"), truth[half])[0]
            yield [
                f"{path.stem}, {name} half",
                f"{drift:.1f}% ({squared**0.5:.1f})",
                f"{alone[0]:.1f}% ({alone[1] ** 0.5:.1f})",
                f"{psd:.1f}%",
                f"{steady:.1f}%",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--real", nargs="+", type=Path, help="sweeps, each with NAME.poses.csv")
    parser.add_argument("--seeds", nargs=2, type=int, default=(11, 16), metavar=("FIRST", "STOP"))
    options = parser.parse_args()
    if options.real:
        titles = ["Sweep", "`joint`", "`joint`, `--length` alone", "`psd`", "Constant speed"]
        print_table(titles, real(options.real))
    else:
        print_table(["Case", "`joint`", "Error / sd", "`psd`"], simulated(range(*options.seeds)))


if __name__ == "__main__":
    main()
