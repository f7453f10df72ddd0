"""What is scanned: even speckle, or tissue with shapes of known size. Lengths are in the world."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from sonosweep.core.arrays import Floats, Singles
from sonosweep.core.errors import InputError, require_positive
from sonosweep.simulation.anatomy import Limb

Triple = tuple[float, float, float]
_ENDLESS_MM = 1e4


@dataclass(frozen=True)
class Ellipsoid:
    """A part of a phantom with an echo strength of its own.

    Parameters
    ----------
    centre_mm, radii_mm
        Its centre in the world, and its half-axes before it is turned.
    echo_db
        Relative to the speckle around it.
    label
        Its value in the true labels, 1 to 255; 0 leaves it out.
    turn_deg
        A rotation vector that turns it about its centre.
    shadow_db_per_mm
        How much it darkens what lies behind it; less than 0 brightens, as a cyst does.
    flows
        Whether its speckle is new in every frame, as that of blood.
    pulse
        The share by which its radius swells with the heartbeat, pushing the tissue around it.

    Raises
    ------
    InputError
        If a radius is not positive, or the label is out of range.

    Examples
    --------
    >>> round(Ellipsoid((0, 0, 0), (10, 10, 10)).volume_ml, 2)
    4.19
    """

    centre_mm: Triple
    radii_mm: Triple
    echo_db: float = -12.0
    label: int = 0
    turn_deg: Triple = (0.0, 0.0, 0.0)
    shadow_db_per_mm: float = 0.0
    flows: bool = False
    pulse: float = 0.0

    def __post_init__(self) -> None:
        for radius in self.radii_mm:
            require_positive(radius, "A shape's radius")
        if not 0 <= self.label <= 255:
            raise InputError(f"A shape's label lies between 0 and 255; got {self.label}.")

    @property
    def volume_ml(self) -> float:
        return 4 / 3 * math.pi * math.prod(self.radii_mm) / 1000

    @cached_property
    def ball_from_world(self) -> Floats:
        """The 3 x 4 matrix that takes the shape to the unit ball."""
        axes = Rotation.from_rotvec(self.turn_deg, degrees=True).as_matrix()
        scaled = (axes / self.radii_mm).T
        return np.column_stack([scaled, -scaled @ self.centre_mm])


def vessel(
    through_mm: Triple, radius_mm: float, *, turn_deg: Triple = (0, 0, 0), pulse: float = 0.05
) -> Ellipsoid:
    """A straight vessel along z, unless turned, with flowing blood and a pulse.

    Parameters
    ----------
    through_mm
        A point of its axis.
    radius_mm
        Its radius at rest.
    turn_deg, pulse
        As for `Ellipsoid`.

    Returns
    -------
    Ellipsoid
        A very long one, for the shapes of a `Phantom`.

    Raises
    ------
    InputError
        If the radius is not positive.

    Examples
    --------
    >>> vessel((15, 10, 0), 2.0).flows
    True
    """
    radii = (radius_mm, radius_mm, _ENDLESS_MM)
    return Ellipsoid(through_mm, radii, -20.0, turn_deg=turn_deg, flows=True, pulse=pulse)


@dataclass(frozen=True)
class Phantom:
    """Scatterers without bounds. The default is even speckle.

    Parameters
    ----------
    shapes
        Parts with their own echo strength. Later ones cover earlier ones.
    texture_db
        The standard deviation of the echo strength's slow changes from place to place.
    bright_share
        The share of the scatterers that are five times as strong as the rest.
    seed
        Picks the scatterers, the texture and the limb's details.
    limb
        Anatomy that scales every echo, those of the shapes too.
    speckle_seed
        Another value picks other scatterers in the same anatomy.

    Examples
    --------
    >>> cyst = Ellipsoid((20, 14, 10), (5, 4, 6), echo_db=-20, label=1)
    >>> len(Phantom((cyst,), limb=Limb(), seed=3).shapes)
    1
    """

    shapes: tuple[Ellipsoid, ...] = ()
    texture_db: float = 0.0
    bright_share: float = 0.0
    seed: int = 0
    limb: Limb | None = None
    speckle_seed: int = 0

    def texture_at(self, points_mm: Floats) -> Singles:
        """The change of echo strength in dB at points of the world: (..., 3) -> (...)."""
        waves, phases = self._waves
        total = np.cos((points_mm @ waves + phases).astype(np.float32)).sum(axis=-1)
        return np.asarray(total * (self.texture_db * math.sqrt(2 / len(phases))))

    @cached_property
    def _waves(self) -> tuple[Floats, Floats]:
        rng = np.random.default_rng(self.seed)
        # Tissue lies in layers, so it changes fastest with depth.
        return rng.normal(0, [[0.3], [0.7], [0.3]], (3, 24)), rng.uniform(0, 2 * np.pi, 24)


def tissue(
    centre_mm: ArrayLike, size_mm: ArrayLike, *, rng: np.random.Generator, artery: bool = False
) -> Phantom:
    """Uneven tissue that fills a box, with a dark nodule (label 1) in the middle.

    Around the nodule lie bright layers, cysts, a stone with a shadow and, if asked, an artery.

    Parameters
    ----------
    centre_mm, size_mm
        The box's centre in the world and its sides, each as (x, y, z).
    rng
        Picks the places and sizes of the shapes, and the scatterers.
    artery
        Whether to add a pulsing vessel.

    Returns
    -------
    Phantom

    Raises
    ------
    InputError
        If a side is not positive.

    Examples
    --------
    >>> tissue((15, 15, 10), (30, 30, 20), rng=np.random.default_rng(0)).shapes[-1].label
    1
    """
    centre, size = np.asarray(centre_mm, float), np.asarray(size_mm, float)
    small = float(size[:2].min())

    def at(*shares: float) -> Triple:
        return _triple(centre + size * shares)

    def leaning(most_deg: float) -> Triple:
        return _triple(rng.uniform(-most_deg, most_deg, 3))

    shapes = [
        Ellipsoid(at(0, depth, 0), (2 * size[0], 0.015 * small, 2 * size[2]), 9, 0, leaning(6))
        for depth in (rng.uniform(-0.42, -0.33), rng.uniform(0.33, 0.42))
    ]
    for number in range(7):
        around = rng.uniform(0, 2 * np.pi)
        place = at(0.4 * math.cos(around), 0.33 * math.sin(around), rng.uniform(-0.5, 0.5))
        radii = _triple(small * rng.uniform(0.03, 0.08, 3))
        echo_db, shadow = (-22.0, -0.5) if number else (10.0, 4.0)
        shapes.append(Ellipsoid(place, radii, echo_db, 0, leaning(60), shadow))
    if artery:
        shapes.append(vessel(at(-0.33, 0.1, 0), 0.08 * small, turn_deg=leaning(5)))
    radii = _triple(size * [0.22, 0.2, 0.3] * rng.uniform(0.9, 1.1, 3))
    shapes.append(Ellipsoid(at(0, 0, 0), radii, -12.0, label=1))
    return Phantom(tuple(shapes), 2.5, 0.004, seed=int(rng.integers(2**62)))


def _triple(values: Floats) -> Triple:
    return float(values[0]), float(values[1]), float(values[2])
