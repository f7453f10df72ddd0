"""How far a found surface may lie off the true edge, and when it means nothing."""

import math
from functools import partial

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from sonosweep.core.arrays import Bools, Floats, Ints
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.geometry import invert
from sonosweep.core.threads import thread_map
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.outlining.block import indices, points_mm
from sonosweep.outlining.field import Field
from sonosweep.outlining.growth import solid_in
from sonosweep.outlining.guide import Guide
from sonosweep.outlining.parts import holds_another, in_doubt, shaded
from sonosweep.outlining.surface import Surface
from sonosweep.outlining.voxels import around
from sonosweep.volume.grid import pixel_mm
from sonosweep.volume.labels.labels import EdgeDoubt

NO_EDGE = "No clear edge closes around it."
_SHADOW = "It is dark but has no far wall, as a shadow has none."
_THIN = (
    "Most of it is too thin for its two sides to be told apart. The interval is widened for that."
)
_ANOTHER = (
    "It holds a part that stands out more than it does itself, so the seed may lie beside the "
    "structure. The interval is widened for that."
)
_CORRECT = "Look at the outlines. Correct them, or draw more and follow those."

_CLEAR = 0.3  # the least clarity of an edge; speckle alone gives a surface about this much
_LEAST_CLARITY = 0.4, 0.43, 0.58  # of a whole surface that has no, one and two findings
_OF_BLUR = 0.25  # the deviation of a clear edge's place, as a share of the blur across it
_SHARP = 0.8  # below this clarity, uneven tissue moves an edge further than that
_BULGE = 0.15  # the deviation of the volume behind a gap, over area^1.5; a half ball has 0.38
_DEARNESS = 0.85, 1.15  # a laxer and a stricter search, which are as good as the one that is used

# Shares beyond which there is a finding: of the surface, of a section, and of the volume.
_MAX_UNCLEAR, _MAX_GAP, _MAX_SWING = 0.2, 0.5, 0.2
_MAX_SHADED = 0.05  # of the volume; a shadow may hide much more than that rim
_LEAST_RADIUS, _MAX_THIN = 2.5, 0.5  # in voxels, and the share of a solid that may be thinner
_DOUBTED_SD = 0.15  # of the volume: the least deviation of one that has a finding


def judge(guide: Guide, field: Field, solid: Bools, surface: Surface) -> tuple[EdgeDoubt, str]:
    """The doubt about a surface, and the reason to refuse it or "".

    The doubt joins the blur of the edge, what may lie behind its gaps, and the parts that
    may or may not belong: limbs, sequels, a shaded rim, and what a laxer or stricter search
    changes. Areas and volumes are counted in voxels.
    """
    voxel_mm, scan, area = field.grid.voxel_mm, guide.scan, len(surface.clarity)
    volume = max(int(np.count_nonzero(solid & field.scanned)), 1)
    unclear = surface.clarity < _CLEAR
    if guide.is_drawn:  # a person has vouched for the edge near their outlines
        unclear &= guide.sections.around(surface.points_mm)[0].away_mm > 1.5 * voxel_mm
    some = np.flatnonzero(unclear)
    gap_of = connected_components(surface.neighbours[some][:, some], directed=False)[1]
    gaps = np.bincount(gap_of, minlength=1)
    others = thread_map(partial(solid_in, field, guide), _DEARNESS)
    changes = [(other ^ solid) & field.scanned for other in others]
    # A rim of one voxel is no change of mind: the surface settles on the same edge from there.
    changed = max(map(ndimage.binary_opening, changes), key=np.count_nonzero)
    # Outlines are drawn on faint structures, under which uneven tissue would pass for a shadow.
    hidden = np.zeros_like(solid) if guide.is_drawn else shaded(field, solid)
    changed = np.any([changed, hidden, *in_doubt(field, solid, surface.depth > 0)], axis=0)
    swing = int(np.count_nonzero(changed))

    findings = []
    section = float(solid.sum(axis=(1, 2)).max())
    if unclear.mean() > _MAX_UNCLEAR or gaps.max() > _MAX_GAP * section:
        first, last = _frames(scan, surface.points_mm[some[gap_of == gaps.argmax()]])
        message = (
            f"{unclear.mean():.0%} of its surface lies on no clear edge, with the widest gap on "
            f"frames {first} to {last}. The interval is widened for that."
        )
        findings.append(Finding(FindingCode.UNCLEAR_EDGE, message, _CORRECT, (first, last)))
    elif _thin_share(solid) > _MAX_THIN:
        findings.append(Finding(FindingCode.UNCLEAR_EDGE, _THIN, _CORRECT))
    if swing > _MAX_SWING * volume:
        first, last = _frames(scan, points_mm(field.grid, np.argwhere(changed)))
        message = (
            f"It may leak or stop short on frames {first} to {last}: parts that may or may not "
            f"belong to it come to {swing / volume:.0%} of its volume. The interval is widened "
            "for that."
        )
        findings.append(Finding(FindingCode.LEAKS, message, _CORRECT, (first, last)))
    elif not guide.is_drawn and holds_another(field, solid):
        findings.append(Finding(FindingCode.LEAKS, _ANOTHER, _CORRECT))
    clarity = float(surface.clarity.mean())
    refusal = NO_EDGE if clarity < _LEAST_CLARITY[len(findings)] else ""
    if field.sign > 0 and clarity >= _LEAST_CLARITY[0] and _has_no_far_wall(guide, field, surface):
        refusal = _SHADOW
    if refusal and not findings:
        findings.append(Finding(FindingCode.UNCLEAR_EDGE, refusal, _CORRECT))
    if hidden.sum() > _MAX_SHADED * volume and not findings:
        first, last = _frames(scan, points_mm(field.grid, np.argwhere(hidden)))
        message = (
            f"A shadow seems to cross it on frames {first} to {last}, and may pass for its edge. "
            "The interval is widened for that."
        )
        findings.append(Finding(FindingCode.UNCLEAR_EDGE, message, _CORRECT, (first, last)))

    sd = math.hypot(_BULGE * float(np.linalg.norm(gaps**1.5)), min(swing, volume) / 2)
    sd = max(sd, _DOUBTED_SD * volume * bool(findings))
    place_mm = _OF_BLUR * float(surface.blur_mm.mean())
    if guide.is_drawn:  # the edge is put where a person put it, so their error counts
        place_mm = math.hypot(place_mm, pixel_mm(scan.region), surface.drawn_offset_mm / 2)
    else:
        place_mm *= max(_SHARP / max(clarity, _CLEAR), 1) ** 2
    sd_mm = math.hypot(sd / area * voxel_mm, place_mm)
    return EdgeDoubt(sd_mm, tuple(findings)), refusal


def _thin_share(solid: Bools) -> float:
    """The share of a solid into which no ball of the least radius fits."""
    solid = solid[around(solid, 1)]
    if not (centres := ndimage.distance_transform_edt(solid) > _LEAST_RADIUS).any():
        return 1
    return float(np.mean(ndimage.distance_transform_edt(~centres)[solid] > _LEAST_RADIUS + 1))


def _has_no_far_wall(guide: Guide, field: Field, surface: Surface) -> bool:
    """Whether far fewer beams leave the solid through a clear edge than enter it."""
    pose, apex_mm = guide.sections.poses[0], guide.scan.region.apex_mm
    beams = np.broadcast_to(pose[:3, 1], surface.normals.shape)
    if apex_mm is not None:
        beams = surface.points_mm - (pose @ [*apex_mm, 0, 1])[:3]
        beams = beams / np.linalg.norm(beams, axis=1, keepdims=True)
    leaving = (beams * surface.normals).sum(axis=1)
    # Under a bright bone, echoes that merely stop fading look like an edge, so they must rise.
    step_mm = 2 * field.grid.voxel_mm * surface.normals
    beyond, within = (
        ndimage.map_coordinates(field.unlike, indices(field.grid, at).T, order=1, mode="nearest")
        for at in (surface.points_mm + step_mm, surface.points_mm - step_mm)
    )
    far_wall = leaving[(leaving > 0.5) & (surface.clarity > _CLEAR) & (beyond > within + 0.1)].sum()
    return bool(far_wall < 0.3 * max(leaving.clip(0).sum(), -leaving.clip(max=0).sum()))


def _frames(scan: TrackedSweep, places_mm: Floats) -> tuple[int, int]:
    """The first and last of the frames that lie nearest to some places."""
    usable: Ints = np.flatnonzero(scan.trajectory.usable)
    planes = invert(scan.usable_poses)[:, 2]
    few = places_mm[:: len(places_mm) // 300 + 1]
    nearest = usable[abs(few @ planes[:, :3].T + planes[:, 3]).argmin(axis=1)]
    return int(nearest.min()), int(nearest.max())
