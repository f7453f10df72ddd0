"""Writes a simulation's sweep and its truth."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from sonosweep.core.sweep import Sweep
from sonosweep.io.containers.nrrd import write_sweep
from sonosweep.io.orientation import write_orientation
from sonosweep.io.poses.sidecar import write_poses
from sonosweep.simulation.scan import Simulation
from sonosweep.simulation.sensor import sensor_log

SIMULATION_FILES = (
    "sweep.nrrd",
    "labels.nrrd",
    "truth.csv",
    "truth.json",
    "orientation.csv",
    "simulation.json",
)
SECOND_FILES = ("sweep-2.nrrd", "labels-2.nrrd", "truth-2.csv", "truth-2.json")


def write_simulation(simulation: Simulation, folder: Path) -> None:
    """Write `SIMULATION_FILES` into a folder, such as the scratch folder of `whole_outputs`.

    There are labels only if the phantom has labelled shapes.
    """
    _write_view(simulation, folder, "")
    if len(simulation.truth) > 1:
        write_orientation(
            sensor_log(simulation.truth, np.random.default_rng(0)), folder / "orientation.csv"
        )
    facts = {
        "format_version": 1,
        "frames": len(simulation.sweep),
        "length_mm": simulation.truth.length_mm,
        "volumes_ml": simulation.volumes_ml,
        "scanner": asdict(simulation.scanner),
        "phantom": asdict(simulation.phantom),
    }
    (folder / "simulation.json").write_text(json.dumps(facts, indent=2, default=float) + "\n")


def write_second(simulation: Simulation, folder: Path) -> None:
    """Write the `SECOND_FILES` of a second view."""
    _write_view(simulation, folder, "-2")


def _write_view(simulation: Simulation, folder: Path, suffix: str) -> None:
    write_sweep(simulation.sweep, folder / f"sweep{suffix}.nrrd")
    write_poses(simulation.truth, folder / f"truth{suffix}.csv")
    if simulation.volumes_ml:
        labels = Sweep(simulation.labels, simulation.sweep.spacing_mm)
        write_sweep(labels, folder / f"labels{suffix}.nrrd")
