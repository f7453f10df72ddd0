"""Grey levels from a colour screen: a tint is speckle, but Doppler and callipers are not."""

import cv2
import numpy as np

from sonosweep.core.arrays import Bytes

_OVERLAY_CHROMA = 16  # of 128; lossy coding leaves less than this on grey
_NEUTRAL_CHROMA = 3
_MAX_SATURATION = 0.7  # chroma over luma; no tint is as pure as Doppler's red and blue
_BAND = 8  # grey levels that share one estimate of the tint
_SAMPLE_PIXELS = 8000
_STRIP_PIXELS = 130_000


def grey_without_overlays(rgb: Bytes) -> Bytes:
    """The luma of (rows, cols, 3), with 0 wherever the colour is not that of the grey scale.

    >>> grey_without_overlays(np.array([[[90, 90, 90], [200, 30, 30]]], np.uint8))
    array([[90,  0]], dtype=uint8)
    """
    return split_overlays(rgb)[0]


def split_overlays(rgb: Bytes) -> tuple[Bytes, Bytes | None]:
    """As `grey_without_overlays`, and a mask of the other colours, if any can be told apart."""
    grey, overlay = _split(rgb, None)
    if overlay is None:
        return grey, None
    step = max(1, int((grey.size / _SAMPLE_PIXELS) ** 0.5))
    if (tint := _tint(_planes(rgb[::step, ::step]))) is not None:
        return _split(rgb, tint)
    return grey, None if _is_dim_tint(_planes(rgb[::8, ::8]), grey[::8, ::8]) else overlay


def _split(rgb: Bytes, tint: Bytes | None) -> tuple[Bytes, Bytes | None]:
    """Strip by strip, since whole pictures in between would be slow to allocate."""
    grey, overlay = np.empty(rgb.shape[:2], np.uint8), None
    rows = max(_STRIP_PIXELS // rgb.shape[1], 1)
    for top in range(0, len(rgb), rows):
        strip = np.s_[top : top + rows]
        luma, *chromas = cv2.split(_planes(rgb[strip]))
        usual = [np.full_like(luma, 128)] * 2 if tint is None else [cv2.LUT(luma, c) for c in tint]
        off = cv2.max(*map(cv2.absdiff, chromas, usual))
        grey[strip] = luma
        if off.max() > _OVERLAY_CHROMA:
            overlay = np.zeros_like(grey) if overlay is None else overlay
            cv2.threshold(off, _OVERLAY_CHROMA, 255, cv2.THRESH_BINARY, overlay[strip])
            grey[strip] &= ~overlay[strip]
    return grey, overlay


def _planes(rgb: Bytes) -> Bytes:
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb), np.uint8)


def _is_dim_tint(planes: Bytes, grey: Bytes) -> bool:
    """Whether what passed for grey is tinted, in a frame too dark to show its tint's curve."""
    some = planes[grey >= _BAND].astype(np.intp)
    tinted = abs(some[:, 1:] - 128).max(axis=1) > _NEUTRAL_CHROMA + some[:, 0] / 8
    return bool(2 * tinted.sum() > len(some))


def _tint(planes: Bytes) -> Bytes | None:
    """The red and blue chroma that each grey level has, (2, 256), or None for plain grey.

    Each band of grey levels has one vote, so that a large panel of one colour decides nothing.
    """
    samples = planes.reshape(-1, 3).T.astype(np.intp, order="C")
    pale = np.abs(samples[1:] - 128).max(axis=0) <= _MAX_SATURATION * samples[0] + _NEUTRAL_CHROMA
    bands, colours = samples[0, pale] // _BAND, samples[1:, pale]
    sizes = np.bincount(bands, minlength=256 // _BAND)
    seen = np.flatnonzero(sizes >= 8)
    lit = seen[seen >= 3]
    neutral = np.bincount(bands, np.abs(colours - 128).max(axis=0) <= _NEUTRAL_CHROMA)
    if len(lit) < 4 or np.median(neutral[lit] / sizes[lit]) >= 0.25:
        return None
    curves = []
    for values in colours:
        counts = np.bincount(bands * 256 + values, minlength=len(sizes) * 256).reshape(-1, 256)
        medians = (2 * counts[seen].cumsum(axis=1) < sizes[seen, None]).sum(axis=1)
        near = np.lib.stride_tricks.sliding_window_view(np.pad(medians, 2, mode="edge"), 5)
        curves.append(np.interp(np.arange(256), (seen + 0.5) * _BAND, np.median(near, axis=1)))
    return np.array(curves).round().astype(np.uint8)
