"""Files of labels, with their geometry, layers and names."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.geometry import LPS_FROM_RAS
from sonosweep.io.containers.stored import Stored
from sonosweep.io.images.label_pictures import from_colours, read_label_pictures
from sonosweep.io.images.opening import open_stored, reading_whole
from sonosweep.io.images.outlines import doubt_in
from sonosweep.io.sweeps.detect import format_of
from sonosweep.volume.labels.labels import Box, EdgeDoubt, Labels
from sonosweep.volume.labels.on_frames import is_part_of

_MAX_VALUES = 4_000_000_000  # a minute of 1080p; a .npy file is mapped, and has no limit


def read_labels(path: Path) -> Labels:
    """Read NRRD, NIfTI, MetaImage, NumPy, the pages of a picture or a folder of pictures."""
    with reading_whole(path, "a file of labels"):
        if stored := open_stored(path):
            return _from_stored(stored)
        if path.is_dir() or format_of(path) == "a picture":
            return read_label_pictures(path, _MAX_VALUES)
        if path.suffix.lower() != ".npy":
            raise InputError(
                f"{path} is not in a format that labels can be read from.",
                hint="Save them as NRRD (.seg.nrrd too), NIfTI, MetaImage, TIFF, PNG or .npy.",
            )
        values: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
        return from_colours(values) if values.ndim == 4 else Labels(layers=values[None])


def _from_stored(stored: Stored) -> Labels:
    items, slices, *_, channels = stored.shape
    (names, doubts), matrix = _segments(stored.fields), stored.world_from_index
    is_sequence = items > 1 and not names
    if is_sequence and slices > 1:
        raise InputError(
            f"{stored.path} holds {items} volumes of labels.",
            hint="Save one of them, or save overlapping structures as .seg.nrrd.",
        )
    if matrix is not None and not stored.has_geometry:
        raise InputError(
            f"The header of {stored.path} gives it no valid size or orientation.",
            hint="Save the labels with the geometry of the image that they were drawn on.",
        )
    values = stored.read(_MAX_VALUES)
    if is_sequence:
        values = values.swapaxes(0, 1)
    if names and channels > 1 and items == 1:  # layers on an axis of another kind than `list`
        values = values.swapaxes(0, -1)
    if values.shape[-1] > 1:
        labels = from_colours(values[0])
    else:
        labels = Labels(layers=values[..., 0], names=names, doubts=doubts)
    labels = replace(labels, world_from_index=matrix, is_sequence=is_sequence)
    if is_sequence:
        return _with_index(labels, stored)
    return replace(labels, source=_source(stored.fields, labels.box) if labels.box else None)


def _segments(
    fields: dict[str, str],
) -> tuple[dict[tuple[int, int], str], dict[tuple[int, int], EdgeDoubt]]:
    """Each segment's name and any doubt, by layer and value.

    Before 4.11, Slicer gave each a layer of its own.
    """
    found = (re.fullmatch(r"Segment(\d+)_(ID|Name)", key) for key in fields)
    names, doubts = {}, {}
    for number in sorted({int(each[1]) for each in found if each}):
        layer = int(fields.get(f"Segment{number}_Layer", number))
        value = int(fields.get(f"Segment{number}_LabelValue", 1))
        name = fields.get(f"Segment{number}_Name") or fields.get(f"Segment{number}_ID", "")
        names[layer, value] = "".join(filter(str.isprintable, name))
        if doubt := doubt_in(fields.get(f"Segment{number}_Tags", "")):
            doubts[layer, value] = doubt
    return names, doubts


def _source(fields: dict[str, str], box: Box) -> Box | None:
    """The image that a segmentation was drawn on, unless it has since moved off that."""
    parameters = fields.get("Segmentation_ConversionParameters", "")
    if found := re.search(r"Reference image geometry\|((?:[^;|]+;){21}[^;|]+)", parameters):
        numbers = np.array(found[1].split(";"), float)  # a matrix to RAS, then three ranges
        first, last = numbers[16::2], numbers[17::2]
        matrix = _shifted(LPS_FROM_RAS @ numbers[:16].reshape(4, 4), first)
        image = Box(world_from_index=matrix, size=(last - first + 1).astype(int))
        if is_part_of(box, image):
            return image
    offset = np.array(fields.get("Segmentation_ReferenceImageExtentOffset", "").split(), float)
    if offset.shape == (3,) and offset.any():
        return Box(world_from_index=_shifted(box.world_from_index, -offset), size=None)
    return None


def _shifted(matrix: Floats, index: Floats) -> Floats:
    return np.column_stack([matrix[:, :3], matrix @ [*index, 1]])


def _with_index(labels: Labels, stored: Stored) -> Labels:
    if (index := stored.list_index) is None or len(index) != labels.layers.shape[1]:
        return labels
    if stored.list_name.lower() == "frame":
        return replace(labels, numbers=index)
    return replace(labels, times_s=stored.list_times_s)
