"""A band's apparent motion as evidence on the poses, with its biases as shared parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Bools, Floats, Ints
from sonosweep.core.geometry import ALONG_Z
from sonosweep.tracking.apparent import ApparentMotion
from sonosweep.tracking.factors.steps import Steps
from sonosweep.tracking.graph.variables import SharedParameters
from sonosweep.tracking.noise_estimation import BandErrors


@dataclass(frozen=True, kw_only=True, eq=False)
class BandEvidence:
    """A band's corrected `steps` and their `errors`. Only the `used` parts count."""

    motion: ApparentMotion
    steps: Floats
    errors: BandErrors
    used: Bools


def band_factor(
    band: BandEvidence,
    nodes: Ints,
    centre_mm: Floats,
    room_mm: Floats,
    shared: SharedParameters,
    z_modes_mm: Sequence[Floats] = (),
) -> Steps:
    """The graph's poses have their origin at `centre_mm`, and random errors grow with `room_mm`.

    `z_modes_mm` are further errors of z that the steps share.
    """
    motion, errors, mapping = band.motion, band.errors, np.eye(6)
    (x, y), (z_x, z_y) = motion.slide_at_mm - centre_mm[:2], motion.pivot_mm - centre_mm[:2]
    mapping[3:5, 2], mapping[5, :2] = (-y, x), (z_y, -z_x)
    variances = np.outer(room_mm, errors.walk_sd**2)
    variances[:, 5] += motion.step_sd_mm**2
    steady = np.diag(errors.bias_sd)[:5, None] * band.steps[:, 5, None]
    along = np.reshape(z_modes_mm, (-1, len(room_mm), 1)) * ALONG_Z
    modes = np.concatenate([steady[band.used[:, :5].any(axis=0)], along])
    return Steps(
        nodes=nodes,
        steps=band.steps,
        sd=np.where(band.used, np.sqrt(variances), np.inf),
        shared=shared.take(1 + len(modes)),
        modes=modes,
        mapping=mapping,
        scale_sd=errors.bias_sd[5],
    )
