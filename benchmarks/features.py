"""Times each feature through the API and the command line, each in a process of its own."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

import sonosweep
from benchmarks.sizes import SIZES, STEP_MM, Inputs

VOXEL_MM = 0.25
_EVERY = tuple(SIZES)
_NO_VIDEO = ("small", "usual", "tenfold", "long")
# A process forked from this one would start with this one's peak memory as its own.
_GO_BETWEEN = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Loaded:
    """What a program would hold in memory before it calls the feature."""

    inputs: Inputs
    sweep: "sonosweep.Sweep"
    probe: "sonosweep.Probe"
    poses: "sonosweep.Trajectory"
    out: Path

    def file(self, name: str) -> Path:
        return self.inputs.folder / name

    def read(self, path: Path) -> "sonosweep.Sweep":
        return sonosweep.read_sweep(path, spacing_mm=self.inputs.spacing_mm)


@dataclass(frozen=True)
class Feature:
    """`command` runs in the inputs' folder; SWEEP, PHANTOM, LENGTH, SEED and OUT are filled in."""

    call: Callable[[Loaded], object]
    command: str = ""
    sizes: tuple[str, ...] = _EVERY


def align_with_ecc(frames: np.ndarray) -> None:
    """The baseline for tracking: OpenCV's rigid alignment of each frame with the one before."""
    until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 1e-4)
    for number in range(1, len(frames)):
        pair = frames[number - 1 : number + 1].astype(np.float32)
        warp = np.eye(2, 3, dtype=np.float32)
        cv2.findTransformECC(pair[1], pair[0], warp, cv2.MOTION_EUCLIDEAN, until, None, 1)


def insert_with_numpy(sweep: "sonosweep.Sweep", poses: np.ndarray) -> np.ndarray:
    """The baseline for compounding: each pixel goes to its nearest voxel, and holes stay."""
    rows, cols = np.indices(sweep.shape, np.float32).reshape(2, -1)
    pixels = np.stack([cols, rows, np.ones_like(rows)])
    to_voxels = (poses[:, :3, [0, 1, 3]] * [*sweep.spacing_mm, 1] / VOXEL_MM).astype(np.float32)
    corners = to_voxels @ pixels[:, [0, sweep.shape[1] - 1, -sweep.shape[1], -1]]
    to_voxels[:, :, 2] -= corners.min(axis=(0, 2)) - 0.5
    shape = np.ptp(corners, axis=(0, 2)).astype(int) + 2
    sums, counts = np.zeros((2, shape.prod()))
    for frame, matrix in zip(sweep.frames, to_voxels, strict=True):
        voxels = np.ravel_multi_index(tuple((matrix @ pixels).astype(int)), shape)
        np.add.at(sums, voxels, frame.ravel().astype(float))
        np.add.at(counts, voxels, 1.0)
    return sums / counts.clip(1)


FEATURES = {
    "info": Feature(lambda at: sonosweep.describe(at.inputs.sweep), "info SWEEP"),
    "calibrate, 150 frames": Feature(
        lambda at: sonosweep.calibrate(at.read(at.inputs.phantom), step_mm=STEP_MM),
        f"calibrate PHANTOM --step {STEP_MM} -o OUT/probe.json",
        ("small", "usual", "video"),
    ),
    "calibrate --length": Feature(
        lambda at: sonosweep.calibrate(at.sweep, length_mm=at.inputs.length_mm),
        "calibrate SWEEP --length LENGTH -o OUT/probe.json",
        ("small", "usual", "tenfold"),
    ),
    "track": Feature(
        lambda at: sonosweep.track(at.sweep, at.probe),
        "track SWEEP --probe probe.json -o OUT/p.csv",
    ),
    "baseline: OpenCV ECC": Feature(lambda at: align_with_ecc(at.sweep.frames), "", _EVERY[:3]),
    "track --length": Feature(
        lambda at: sonosweep.track(at.sweep, length_mm=at.inputs.length_mm),
        "track SWEEP --length LENGTH -o OUT/p.csv",
    ),
    "track --method psd": Feature(
        lambda at: sonosweep.track(at.sweep, at.probe, method="psd"),
        "track SWEEP --probe probe.json --method psd -o OUT/p.csv",
        _EVERY[:3],
    ),
    "track --reference": Feature(
        lambda at: sonosweep.track(at.sweep, at.probe, reference=at.file("reference.nrrd")),
        "track SWEEP --probe probe.json --reference reference.nrrd -o OUT/p.csv",
        _EVERY[:3],
    ),
    "compound": Feature(lambda at: sonosweep.compound(at.sweep, at.poses, VOXEL_MM)),
    "baseline: NumPy insertion": Feature(
        lambda at: insert_with_numpy(at.sweep, at.poses.poses), "", _EVERY[:3]
    ),
    "reconstruct": Feature(
        lambda at: sonosweep.reconstruct(at.sweep, at.out, probe=at.probe, overwrite=True),
        "reconstruct SWEEP --probe probe.json -o OUT",
    ),
    "reslice": Feature(
        lambda at: sonosweep.reslice(at.sweep, at.poses, "top"),
        "reslice SWEEP --poses poses.csv --plane top -o OUT/top.png",
    ),
    "measure": Feature(
        lambda at: sonosweep.measure(at.sweep, at.poses, at.file("labels.nrrd")),
        "measure SWEEP --poses poses.csv --labels labels.nrrd",
        _NO_VIDEO,
    ),
    "measure --seed": Feature(
        lambda at: sonosweep.measure(at.sweep, at.poses, seeds=[at.inputs.seed]),
        "measure SWEEP --poses poses.csv --seed SEED",
        _NO_VIDEO,
    ),
    "measure --vessel": Feature(
        lambda at: sonosweep.measure(at.sweep, at.poses, at.file("vessel.nrrd"), vessel=True),
        "measure SWEEP --poses poses.csv --labels vessel.nrrd --vessel",
        _NO_VIDEO,
    ),
    "evaluate": Feature(
        lambda at: sonosweep.evaluate(at.poses, at.file("truth.csv")),
        "evaluate poses.csv --truth truth.csv",
        _NO_VIDEO,
    ),
    "export": Feature(
        lambda at: sonosweep.export(at.sweep, at.poses, at.out / "a.igs.mha", overwrite=True),
        "export SWEEP --poses poses.csv -o OUT/a.igs.mha",
        _EVERY[:3],
    ),
    "batch of 2": Feature(
        lambda at: sonosweep.batch(
            [at.inputs.sweep, at.inputs.phantom],
            at.out,
            probe=at.file("probe.json"),
            overwrite=True,
        ),
        "batch SWEEP PHANTOM --probe probe.json -o OUT",
        _EVERY[:3],
    ),
    "simulate": Feature(
        lambda at: sonosweep.simulate(at.poses.poses, at.inputs.size.scanner, "tissue", rng=0),
        "",
        _EVERY[:2],
    ),
}


def time_call(name: str, inputs: Inputs) -> float:
    """Seconds of a call whose inputs are in memory: the best of several, if it is quick."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_time_call, name, inputs).result()


def _time_call(name: str, inputs: Inputs) -> float:
    sweep = sonosweep.read_sweep(inputs.sweep, spacing_mm=inputs.spacing_mm)
    probe = sonosweep.read_probe(inputs.folder / "probe.json")
    poses, seconds = sonosweep.read_poses(inputs.folder / "poses.csv"), []
    with tempfile.TemporaryDirectory() as out:
        while len(seconds) < 4 and sum(seconds) < 3:
            start = time.perf_counter()
            FEATURES[name].call(Loaded(inputs, sweep, probe, poses, Path(out)))
            seconds.append(time.perf_counter() - start)
    return min(seconds)


def time_command(command: str, inputs: Inputs | None = None) -> tuple[float, float]:
    """Seconds and peak megabytes of a whole command, from the interpreter's start."""
    with tempfile.TemporaryDirectory() as out:
        seed = " ".join(map(str, inputs.seed)) if inputs else ""
        words = command.replace("SEED", seed).replace("OUT", out).split()
        if inputs:
            spacing = ["--spacing", str(inputs.spacing_mm)] if inputs.spacing_mm else []
            filled = {"SWEEP": inputs.sweep, "PHANTOM": inputs.phantom, "LENGTH": inputs.length_mm}
            words = [str(filled.get(word, word)) for word in words] + spacing
        program = os.fspath(Path(sys.executable).with_name("sonosweep"))
        printed = subprocess.check_output(
            [sys.executable, "-c", _GO_BETWEEN, program, *words], cwd=inputs and inputs.folder
        )
    seconds, kilobytes = map(float, printed.split())
    return seconds, kilobytes / 1024
