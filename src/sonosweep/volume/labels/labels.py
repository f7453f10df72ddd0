"""Labels with what their file says of them, and the structures that they hold."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding
from sonosweep.volume.volumetry.sections import Outline

MAX_LABELS = 32
_MAX_LABEL = 65_535


@dataclass(frozen=True, kw_only=True, eq=False)
class Box:
    """An image's voxels: the 4 x 4 matrix from index to LPS mm, and their number (x, y, z)."""

    world_from_index: Floats
    size: Ints | None

    @property
    def spacing_mm(self) -> Floats:
        """The size of a voxel."""
        return np.asarray(np.linalg.norm(self.world_from_index[:3, :3], axis=0))

    @property
    def corners_mm(self) -> Floats:
        """The centres of the corner voxels; only the first if the size is unknown."""
        last = 0 if self.size is None else self.size - 1
        index = np.argwhere(np.ones((2, 2, 2))) * last
        return np.asarray(index @ self.world_from_index[:3, :3].T + self.world_from_index[:3, 3])

    @property
    def is_cubic(self) -> bool:
        """Whether the voxels are cubes, as those of our volumes are."""
        axes = self.world_from_index[:3, :3] / self.spacing_mm[0]
        return bool(np.allclose(axes.T @ axes, np.eye(3), atol=1e-3))


@dataclass(frozen=True)
class EdgeDoubt:
    """How far outlines that a program found may together lie off the edge, and its findings."""

    sd_mm: float
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Labels:
    """Whole numbers, (layers, z, y, x). Structures that overlap lie in different layers.

    Without `world_from_index`, z runs over the frames. `names` and `doubts` are by layer and value.
    `source` is the image that the labels were drawn on, where the header describes it. In a
    sequence z runs over its items, which may have `numbers` of frames or `times_s`.
    """

    layers: NDArray[Any]
    world_from_index: Floats | None = None
    names: Mapping[tuple[int, int], str] = field(default_factory=dict)
    doubts: Mapping[tuple[int, int], EdgeDoubt] = field(default_factory=dict)
    source: Box | None = None
    is_sequence: bool = False
    numbers: Floats | None = None
    times_s: Floats | None = None

    def __post_init__(self) -> None:
        if self.layers.dtype.kind not in "buif" or self.layers.ndim != 4:
            raise InputError(
                "Labels must be numbers of shape (frames, rows, columns); "
                f"got {self.layers.dtype} {self.layers.shape[1:]}."
            )

    @property
    def box(self) -> Box | None:
        """The labels' own voxels. Of a sequence, those of one item."""
        if self.world_from_index is None:
            return None
        depth, rows, cols = self.layers.shape[1:]
        size = np.array([cols, rows, 1 if self.is_sequence else depth])
        return Box(world_from_index=self.world_from_index, size=size)


@dataclass(frozen=True, eq=False)
class Structure:
    """One label's number and name, and its outline on each slice that has one.

    `sweep` is the index of the sweep whose frames those slices are. Drawn outlines have no `doubt`.
    """

    label: int
    name: str | None
    outlines: list[Outline]
    sweep: int = 0
    doubt: EdgeDoubt | None = None


def find_structures(
    layers: NDArray[Any],
    labels: Labels,
    frames: Ints,
    corner_px: tuple[int, int] = (0, 0),
) -> list[Structure]:
    """Take the layers of some labels apart. `frames` numbers their slices; -1 leaves one out.

    A label keeps its value, unless an earlier layer has that: then it gets the next above all.
    """
    found: dict[tuple[int, int], list[Outline]] = {}
    for layer, stack in enumerate(layers):
        for at in np.argsort(frames)[np.count_nonzero(frames < 0) :]:
            for value, outline in _outlines(stack[at], int(frames[at]), corner_px):
                found.setdefault((layer, value), []).append(outline)
                if len(found) > MAX_LABELS:
                    raise too_many_labels()
    if not found:
        where = "the frames that are measured" if (frames < 0).any() else "any frame"
        raise InputError(
            f"The labels hold no outline on {where}: every pixel is 0.",
            hint="Paint the structure with 1 on at least two frames.",
        )
    # Named segments count even when empty, so that a number does not depend on --frames.
    keys = sorted({*found, *labels.names})
    numbers: dict[int, tuple[int, int]] = {}
    spare = max(value for _, value in keys)
    for key in keys:
        numbers[(spare := spare + 1) if key[1] in numbers else key[1]] = key
    return [
        Structure(label, labels.names.get(key), found[key], doubt=labels.doubts.get(key))
        for label, key in sorted(numbers.items())
        if key in found
    ]


def same_structures(structures: Iterable[Structure]) -> list[list[Structure]]:
    """Group the structures of several sweeps: by name where both have one, or else by number.

    One that has the number of an earlier structure, but another name, gets the next above all.
    """
    every = list(structures)
    spare = count(max((each.label for each in every), default=0) + 1)
    groups: list[list[Structure]] = []
    for each in sorted(every, key=lambda each: not _own_name(each)):  # names have the first choice
        others = [group for group in groups if all(one.sweep != each.sweep for one in group)]
        if name := _own_name(each):
            same = [group for group in others if _own_name(group[0]) == name]
        else:
            same = [group for group in others if group[0].label == each.label]
        if same:
            same[0].append(replace(each, label=same[0][0].label, name=same[0][0].name))
        else:
            is_taken = any(group[0].label == each.label for group in groups)
            groups.append([replace(each, label=next(spare)) if is_taken else each])
    return sorted(groups, key=lambda group: group[0].label)


def shared_pixels(a: Structure, b: Structure) -> int:
    """How many pixels two structures of one sweep have in common."""
    others, total = {each.frame: each for each in b.outlines}, 0
    for one in a.outlines:
        if other := others.get(one.frame):
            both = np.zeros(
                [max(s.stop, t.stop) for s, t in zip(one.window, other.window, strict=True)], bool
            )
            both[one.window] = one.mask
            total += int(np.count_nonzero(both[other.window] & other.mask))
    return total


def _own_name(structure: Structure) -> str:
    """The name in one spelling, unless it is only the one that 3D Slicer starts a segment with."""
    name = " ".join((structure.name or "").casefold().split())
    return "" if re.fullmatch(r"segment_\d+", name) else name


def too_many_labels() -> InputError:
    """The error for labels that look like a picture."""
    return InputError(
        f"The labels hold over {MAX_LABELS} different values, as a grey picture does.",
        hint="Give one whole number or one colour to each structure, and save without smoothed "
        "edges or lossy compression.",
    )


def cut_outline(mask: NDArray[np.bool_], frame: int, corner_px: tuple[int, int]) -> Outline:
    """The outline of a mask that is not empty, whose top-left pixel lies at `corner_px`."""
    left, top, cols, rows = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    cut = mask[top : top + rows, left : left + cols].copy()
    return Outline(frame, cut, (corner_px[0] + left, corner_px[1] + top))


def _outlines(
    picture: NDArray[Any], frame: int, corner_px: tuple[int, int]
) -> Iterator[tuple[int, Outline]]:
    values = np.unique(picture[picture != 0]).astype(float)
    if not ((values > 0) & (values <= _MAX_LABEL) & (values == values.round())).all():
        raise InputError(
            f"Frame {frame} has labels that are not whole numbers from 0 to {_MAX_LABEL}.",
            hint="Threshold probabilities first. 0 is the background.",
        )
    for value in values:
        yield int(value), cut_outline(picture == value, frame, corner_px)
