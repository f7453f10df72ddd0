"""The holes that text and drawn lines leave in the mask of a scanned region."""

import cv2
import numpy as np

from sonosweep.core.arrays import Bools, Bytes

_WIDEST_STROKE_PX = 31


def holes(mask: Bools) -> Bools:
    """The holes and notches of a mask that are no wider than a letter's stroke."""
    if mask.all():
        return ~mask
    width_px = _WIDEST_STROKE_PX
    square = np.ones((width_px, width_px), np.uint8)
    framed = np.pad(mask, width_px).view(np.uint8)  # the gap to the picture's edge is no hole
    found = np.asarray(cv2.morphologyEx(framed, cv2.MORPH_BLACKHAT, square))
    return found[width_px:-width_px, width_px:-width_px] > 0


def without_lettered_holes(scanned: Bools) -> Bools:
    """A mask in which holes that spell something have become plain boxes."""
    plain, cut_out = scanned.copy(), holes(scanned)
    whole = scanned | cut_out
    cut_out &= cv2.erode(whole.view(np.uint8), np.ones((11, 11), np.uint8)) > 0  # a ragged edge
    if not cut_out.any():
        return plain
    from sonosweep.core.lettering import cells_of, find_text  # loads Numba, which `info` spares

    written = np.zeros_like(cut_out)
    for where in find_text(cut_out * np.uint8(255), cells_of(whole)):
        written[where] = cut_out[where]
    # Scattered holes can pass for a paragraph, so only neighbours along a row are joined.
    words = cv2.dilate(written.view(np.uint8), np.ones((3, _WIDEST_STROKE_PX // 2), np.uint8))
    for left, top, width, height, _ in np.asarray(cv2.connectedComponentsWithStats(words)[2])[1:]:
        plain[top : top + height, left : left + width] = False
    return plain if plain.any() else scanned


def drawn_lines(cut_out: Bools) -> Bytes | None:
    """Any holes that are not shaped like words, as those of a Doppler box or a calliper."""
    if not cut_out.any():
        return None
    _, labels, extents, _ = cv2.connectedComponentsWithStats(cut_out.view(np.uint8))
    _, _, width, height, area = np.asarray(extents).T
    is_line = (height > 2 * width) | (area < 0.4 * width * height)
    is_line[0] = False
    return np.asarray(is_line.take(labels), np.uint8) if is_line.any() else None
