"""Finds what stays with the probe while the tissue moves: reverberation, clutter, the skin line."""

from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np

from sonosweep.core.arrays import Singles

STATIC_SAMPLES = 24
_WINDOW_SHARE = 1 / 12  # of the picture's side
_STRIPS = 5
_MIN_SHARE = 0.05  # of the textures' power; the thirds of a sweep share up to this by chance
_MAX_SHARE, _STILL_FALLING, _NEAR_SAMPLES = 0.6, 0.15, 4


def static_texture(textures: Sequence[Singles]) -> Singles | None:
    """The part that textures from all along a sweep have in common, or None if there is none.

    It is their mean under a local Wiener gain. The signal's power is the least that two thirds of
    the sweep share, so a place that the probe rests at or returns to does not count.
    """
    if len(textures) < STATIC_SAMPLES // 2:
        return None
    thirds = np.array_split(np.arange(len(textures)), 3)
    a, b, c = (reduce(np.add, (textures[n] for n in third)) / len(third) for third in thirds)
    shared = [a * b, b * c, c * a]

    def by_row(firsts: Sequence[Singles], seconds: Sequence[Singles]) -> Singles:
        return np.asarray(np.mean([*map(np.vecdot, firsts, seconds)], axis=0))

    rows = by_row(textures, textures), by_row(textures, textures[_NEAR_SAMPLES:])

    # Clutter lies at some depths only, so each strip of rows is judged by itself.
    strip = np.arange(len(a)) * _STRIPS // len(a)
    power, *sums = (
        np.bincount(strip, each) for each in (*rows, *(each.sum(axis=1) for each in shared))
    )
    near_share, *shares = np.array(sums) / (power + 1e-9)
    least, usual, _ = np.sort(shares, axis=0)
    # Tissue that hardly moves is shared too, but nearly wholly, or by near frames more than by far.
    is_static = (least > _MIN_SHARE) & (near_share - least < _STILL_FALLING)
    if not is_static.any() or np.average(least, weights=power + 1e-9) > _MAX_SHARE:
        return None
    lasting = np.where(is_static, least / usual.clip(_MIN_SHARE), 0)[strip, None]
    mean, side = (a + b + c) / 3, max(round(np.sqrt(a.size) * _WINDOW_SHARE), 5)
    *signals, total = (cv2.blur(each, (side, side)) for each in (*shared, mean * mean))
    gain = (lasting * np.median(signals, axis=0) / (total + 1e-6)).clip(0, 1)
    return np.asarray(gain * mean, np.float32)
