"""Simulated scanners, phantoms and hand motion, with the truth that goes with them."""

from sonosweep.simulation.paths import hand_steps, handheld_path, stepped_path
from sonosweep.simulation.phantom import Ellipsoid, Phantom, tissue, vessel
from sonosweep.simulation.scan import Simulation, simulate
from sonosweep.simulation.scanner import Scanner

__all__ = [
    "Ellipsoid",
    "Phantom",
    "Scanner",
    "Simulation",
    "hand_steps",
    "handheld_path",
    "simulate",
    "stepped_path",
    "tissue",
    "vessel",
]
