"""What is doubtful about the outlines of a label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools, Floats
from sonosweep.core.findings import Finding, FindingCode, of_sweep
from sonosweep.volume.labels.labels import Structure
from sonosweep.volume.volumetry.sections import Outline
from sonosweep.volume.volumetry.solid import Integral, Organ

_COVERED_SHARE = 0.9  # of a cut, that other sweeps must show for it to be no fault
_PAST_END_MM = 0.5
_DISPUTED_OF_OVERLAP, _DISPUTED_OF_WHOLE = 0.3, 0.05


@dataclass(frozen=True, eq=False)
class Drawing:
    """A label in one sweep: all its outlines, those whose frames have a place, and their solid."""

    structure: Structure
    placed: list[Outline]
    organ: Organ

    def points_mm(self, outline: Outline, chosen: Bools) -> Floats:
        """Where some of an outline's pixels lie in the world."""
        scan = self.organ.scan
        pose = scan.trajectory.poses[outline.frame]
        flat = (np.argwhere(chosen)[:, ::-1] + outline.corner_px) @ scan.sweep.mm_from_px.T
        return np.asarray(flat @ pose[:3, :2].T + pose[:3, 3])


def sweep_findings(
    drawings: Sequence[Drawing], integrals: Sequence[Integral], sweeps: int, is_segment: bool
) -> Iterator[Finding]:
    """The faults of each sweep's outlines, less the cuts that another sweep covers."""
    for drawing, integral in zip(drawings, integrals, strict=True):
        others = [each.organ for each in drawings if each is not drawing]
        found = [
            *_dips(drawing),
            *(() if is_segment else _open_ends(drawing, integral, others)),
            *_left_out(drawing),
            *_at_edge(drawing, others),
            *_far_apart(drawing),
        ]
        yield from of_sweep(found, drawing.structure.sweep, sweeps)


def no_solid(label: int) -> Finding:
    """For a sweep whose outlines enclose nothing, while those of another do."""
    return Finding(
        FindingCode.OUTLINES_LEFT_OUT,
        f"Label {label} is outlined at fewer than two places, so this sweep adds nothing to it.",
        "Outline it on more frames of this sweep, or on none.",
    )


def dispute_findings(
    label: int, disputed_mm3: float, overlap_mm3: float, whole_mm3: float
) -> Iterator[Finding]:
    """Whether the sweeps' outlines differ by more than drawing and small pose errors explain."""
    if disputed_mm3 > max(_DISPUTED_OF_OVERLAP * overlap_mm3, _DISPUTED_OF_WHOLE * whole_mm3):
        yield Finding(
            FindingCode.SWEEPS_DISAGREE,
            f"Where the sweeps overlap, they disagree about {disputed_mm3 / overlap_mm3:.0%} of "
            f"label {label}. The interval is widened by that.",
            "Outline all that each frame shows of it, and give the labels in the sweeps' order. "
            "If that was done, the tissue moved or the poses are off.",
        )


def _is_covered(points_mm: Floats, others: Sequence[Organ]) -> bool:
    if not others:
        return False
    shown = np.any([organ.weights(points_mm) > 0 for organ in others], axis=0)
    return bool(shown.mean() >= _COVERED_SHARE)


def _dips(drawing: Drawing) -> Iterator[Finding]:
    if dips := sorted(drawing.organ.profile.dips_mm3):
        yield Finding(
            FindingCode.SMALL_OUTLINE,
            f"Label {drawing.structure.label} is far smaller on frame {dips[0]} than on the frames "
            "on either side.",
            "If that is a stray mark or an unfinished outline, erase it: the volume is too small.",
            (dips[0], dips[-1]),
        )


def _open_ends(drawing: Drawing, integral: Integral, others: Sequence[Organ]) -> Iterator[Finding]:
    label, organ = drawing.structure.label, drawing.organ
    for end, is_open, sign in zip(organ.profile.ends, integral.open_ends, (-1, 1), strict=True):
        if not (is_open and organ.profile.is_unfinished(end)):
            continue
        outline = next(each for each in drawing.placed if each.frame == end.frame)
        past = drawing.points_mm(outline, outline.mask) + sign * _PAST_END_MM * organ.axes[:, 2]
        if _is_covered(past, others):
            continue
        if end.cut_off:
            yield Finding(
                FindingCode.CUT_OFF,
                f"Label {label} runs off the sweep at frame {end.frame}; "
                "the volume is only that of the scanned part.",
                "Start and stop the sweep outside the organ.",
                (end.frame, end.frame),
            )
        else:
            yield Finding(
                FindingCode.OPEN_END,
                f"Label {label} is still large at its outermost outline, on frame {end.frame}.",
                "If the organ goes on, outline it further: the volume is then too small.",
                (end.frame, end.frame),
            )


def _left_out(drawing: Drawing) -> Iterator[Finding]:
    if count := len(drawing.structure.outlines) - len(drawing.placed):
        yield Finding(
            FindingCode.OUTLINES_LEFT_OUT,
            f"{count} outlines of label {drawing.structure.label} were left out, "
            "since their frames have no known place.",
        )


def _at_edge(drawing: Drawing, others: Sequence[Organ]) -> Iterator[Finding]:
    inner = ndimage.binary_erosion(drawing.organ.scan.region.mask)
    touching = []
    for outline in drawing.placed:
        cut = outline.mask & ~inner[outline.window]
        if cut.any() and not _is_covered(drawing.points_mm(outline, cut), others):
            touching.append(outline.frame)
    if touching:
        yield Finding(
            FindingCode.AT_EDGE,
            f"Label {drawing.structure.label} reaches the edge of the scanned region on "
            f"{len(touching)} frames; what lies beyond is not counted.",
            "Keep the whole organ in the picture, or outline the rest in a sweep that overlaps.",
            (touching[0], touching[-1]),
        )


def _far_apart(drawing: Drawing) -> Iterator[Finding]:
    frames = [outline.frame for outline in drawing.placed]
    strides, places = np.diff(frames), drawing.organ.scan.trajectory.centres_mm[frames]
    steps_mm = np.linalg.norm(np.diff(places, axis=0), axis=1)
    skips = (strides > 4 * np.median(strides)) & (steps_mm > max(4 * np.median(steps_mm), 2.0))
    for index in np.flatnonzero(skips)[:1]:
        first, last = frames[index], frames[index + 1]
        yield Finding(
            FindingCode.OUTLINES_FAR_APART,
            f"Label {drawing.structure.label} has no outline between frames {first} and {last}, "
            "and is taken to continue there.",
            "Add outlines there, or give separate structures separate labels.",
            (first, last),
        )
