"""How each patch differs from the calibration, in terms that the fusion can correct for.

Anatomy and strong scatterers slow the decorrelation, and they show in a patch's own picture: its
contrast, the width of its grains, its share of coarse structure. Noise speeds it up in dark patches.
How much each trait matters is learned from the sweep itself, since all patches of a frame must agree
on one plane. The calibration only fixes the traits at which no correction is due.
"""

import numpy as np

from sonosweep.core.arrays import Floats, Singles
from sonosweep.speckle.texture import BRIGHTNESS, CONTRAST, TRAITS

# The first terms add noise: a constant, darkness and the four traits of texture. The rest, the same
# four traits, change the curve's width.
NOISE_TERMS = TRAITS + 1
TERMS = NOISE_TERMS + TRAITS - 1
COEFFICIENT_SD = np.array([0.02, 0.02] + [0.1] * (TRAITS - 1) + [1.0] * (TRAITS - 1))
# Tissue matters most where the beam is thick but its speckle decorrelates quickly, out of focus:
# its effect goes as the curve's width to about this power.
_WIDTH_POWER = -2.5
_CONTRAST_OF_TISSUE = 0.1  # unexplained contrast beyond this is the display's, not the tissue's


def tissue_terms(traits: Singles, calibrated: Floats) -> Singles:
    """The terms of each node and patch, (nodes, patches, TERMS); zero where a patch is dead."""
    alive = np.isfinite(traits[..., 0])
    departures = np.nan_to_num(traits - calibrated.astype(np.float32))
    sample = departures[alive][:: max(1, alive.sum() // 20_000)]
    middle = np.median(sample, axis=0)
    reach = 5 * np.median(abs(sample - middle), axis=0)

    # Gain shifts a whole frame, so darkness is measured within the frame, in units of contrast.
    level = departures[..., BRIGHTNESS].sum(axis=1) / alive.sum(axis=1).clip(1)
    unit = 10 * np.exp(np.median(calibrated[:, CONTRAST]) + middle[CONTRAST])
    darkness = np.exp(((level[:, None] - departures[..., BRIGHTNESS]) / unit).clip(-2, 1.5)) - 1

    texture = departures.clip(middle - reach, middle + reach)[..., CONTRAST:]
    texture[..., 0] -= _display_contrast(sample.clip(middle - reach, middle + reach))
    parts = [np.ones((*alive.shape, 1)), darkness[..., None], texture, texture]
    terms = np.concatenate(parts, axis=-1, dtype=np.float32)
    terms[~alive] = 0
    return terms


def tissue_effects(
    terms: Singles, coefficients: Floats, widths_mm: Floats
) -> tuple[Singles, Singles]:
    """Each node's and patch's added noise, and the logarithm of the factor on its distances."""
    noise = terms[..., :NOISE_TERMS] @ coefficients[:NOISE_TERMS].astype(np.float32)
    stretch = terms[..., NOISE_TERMS:] @ coefficients[NOISE_TERMS:].astype(np.float32)
    profile = np.log(widths_mm) - np.log(widths_mm).mean()
    return noise, stretch + (_WIDTH_POWER * stretch.mean() * profile).astype(np.float32)


def _display_contrast(departures: Singles) -> float:
    """The change of contrast that is due to another dynamic range or grey map."""
    others = np.column_stack([np.ones(len(departures)), departures[:, CONTRAST + 1 :]])
    unexplained = float(np.linalg.lstsq(others, departures[:, CONTRAST])[0][0])
    return unexplained * unexplained**4 / (unexplained**4 + _CONTRAST_OF_TISSUE**4)
