"""Checks a stack of labels and takes it apart into outlines."""

from collections import defaultdict
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sonosweep.core.errors import InputError
from sonosweep.core.sweep import Sweep
from sonosweep.volume.sections import Outline

MAX_LABELS = 32
_MAX_LABEL = 65_535


def find_outlines(labels: NDArray[Any], sweep: Sweep) -> dict[int, list[Outline]]:
    """The outlines of each label, in the order of the frames."""
    if labels.shape != sweep.frames.shape:
        raise InputError(
            f"The labels have shape {labels.shape}, but the sweep has {sweep.frames.shape} "
            "(frames, rows, columns).",
            hint="Outline on the sweep's own frames and save all of them, uncropped; "
            "frames without an outline stay 0.",
        )
    if labels.dtype.kind not in "buif":
        raise InputError(f"Labels must be numbers; got {labels.dtype}.")
    found: dict[int, list[Outline]] = defaultdict(list)
    for frame, picture in enumerate(labels):
        values = np.unique(picture[picture != 0]).astype(float)
        if not ((values > 0) & (values <= _MAX_LABEL) & (values == values.round())).all():
            raise InputError(
                f"Frame {frame} has labels that are not whole numbers from 0 to {_MAX_LABEL}.",
                hint="Threshold probabilities first. 0 is the background.",
            )
        if len(found.keys() | set(values.astype(int).tolist())) > MAX_LABELS:
            raise InputError(
                f"The labels hold over {MAX_LABELS} different values, as a grey picture does.",
                hint="Give one whole number to each structure, and save without lossy compression.",
            )
        for value in values:
            mask = np.ascontiguousarray(picture == value)
            left, top, cols, rows = cv2.boundingRect(mask.view(np.uint8))
            cut = mask[top : top + rows, left : left + cols].copy()
            found[int(value)].append(Outline(frame, cut, (left, top)))
    if not found:
        raise InputError(
            "The labels hold no outline: every pixel is 0.",
            hint="Paint the structure with 1 on at least two frames.",
        )
    return dict(sorted(found.items()))
