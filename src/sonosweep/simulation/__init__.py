"""Simulated scanners, phantoms and hand motion, with the truth that goes with them."""

from sonosweep.simulation.anatomy import Limb
from sonosweep.simulation.breathing import MOUSE_BREATHING, Breathing
from sonosweep.simulation.pairs import second_view
from sonosweep.simulation.paths import fast_path, hand_steps, handheld_path, stepped_path
from sonosweep.simulation.phantom import Ellipsoid, Phantom, tissue, vessel
from sonosweep.simulation.recorders import blended, doppler_box, interlaced, looped, zoomed
from sonosweep.simulation.scan import Simulation, simulate
from sonosweep.simulation.scanner import CLINICAL, SMALL_ANIMAL, Scanner

__all__ = [
    "CLINICAL",
    "MOUSE_BREATHING",
    "SMALL_ANIMAL",
    "Breathing",
    "Ellipsoid",
    "Limb",
    "Phantom",
    "Scanner",
    "Simulation",
    "blended",
    "doppler_box",
    "fast_path",
    "hand_steps",
    "handheld_path",
    "interlaced",
    "looped",
    "second_view",
    "simulate",
    "stepped_path",
    "tissue",
    "vessel",
    "zoomed",
]
