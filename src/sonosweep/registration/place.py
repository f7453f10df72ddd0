"""Images in, a `Location` out."""

import math
from typing import Literal, get_args

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding
from sonosweep.core.geometry import invert
from sonosweep.core.image import Image
from sonosweep.registration.grids import Grid
from sonosweep.registration.inputs import as_grid, as_volume, common_plane, looks_unscanned
from sonosweep.registration.location import Generation, Location, Rival, Verdict
from sonosweep.registration.random_search import RandomSearch, random_search
from sonosweep.registration.scene import Scene
from sonosweep.registration.search import assess, polish, search
from sonosweep.registration.similarity import Fits
from sonosweep.registration.verdict import judge

Modality = Literal["auto", "same", "different"]
Zeros = Literal["auto", "unscanned", "black"]

MAX_RIVALS = 5
_MEASURES = {"auto": (True, False), "same": (True,), "different": (False,)}
_PLANE = np.ix_((0, 1, 3), (0, 1, 3))


def find_place(
    part: Image,
    full: Image,
    *,
    mask: Image | None = None,
    full_mask: Image | None = None,
    modality: Modality = "auto",
    zeros: Zeros = "auto",
    max_shift_mm: float | None = None,
    max_angle_deg: float | None = None,
    random: RandomSearch | None = None,
) -> Location:
    """Find the rigid motion that lays `part` on `full`; `sonosweep.locate` has the options."""
    _check_options(modality, zeros, max_shift_mm, max_angle_deg)
    part_grid, full_grid = _grids(part, full, mask, full_mask, zeros)
    volume = as_volume(part)
    home_mm = Grid(volume.array, volume.world_from_index).centre_mm
    from_part = from_full = np.eye(4)
    pictures = part.array.ndim == full.array.ndim == 2
    if full_grid.is_flat and not pictures:
        from_part, from_full = common_plane(part_grid, full_grid)
        part_grid, full_grid = part_grid.moved(from_part), full_grid.moved(from_full)
    scene = Scene(
        part_grid,
        full_grid,
        from_part[:3, :3] @ home_mm + from_part[:3, 3],
        math.inf if max_shift_mm is None else max_shift_mm,
        math.pi if max_angle_deg is None else math.radians(min(max_angle_deg, 180)),
    )

    fits, same = search(scene, _MEASURES[modality])
    verdict = judge(fits, same)
    history: tuple[Generation, ...] = ()
    if not len(fits.poses):
        fits = assess(scene, invert(scene.centred_from_part)[None], same)
    elif verdict != "not_found":
        fits.poses[0] = polish(scene, fits.poses[0], fits.scores[0], same)
    findings = _findings(scene, fits, verdict)
    if random is not None:
        pose, history = random_search(scene, random, same)
        fits, verdict, findings = _checked(scene, pose, fits, same, verdict, findings)

    poses = scene.bounds.clamp(fits.poses[: MAX_RIVALS + 1])
    matrices = invert(from_full) @ poses @ scene.centred_from_part @ from_part
    places = [
        Rival(
            matrix=matrix[_PLANE] if pictures else matrix,
            score=float(score),
            overlap=float(overlap),
            distance_mm=float(distance),
        )
        for matrix, score, overlap, distance in zip(
            matrices,
            fits.scores,
            fits.overlaps,
            scene.shape.distances_mm(poses, poses[0]),
            strict=False,
        )
    ]
    return Location(
        matrix=places[0].matrix,
        verdict=verdict,
        score=places[0].score,
        overlap=places[0].overlap,
        modality="same" if same else "different",
        rivals=tuple(places[1:]),
        findings=findings,
        history=history,
    )


def _check_options(
    modality: str, zeros: str, shift_mm: float | None, angle_deg: float | None
) -> None:
    for name, value, kind in (("modality", modality, Modality), ("zeros", zeros, Zeros)):
        if value not in get_args(kind):
            raise InputError(f"{name} must be one of {', '.join(get_args(kind))}; got {value!r}.")
    for name, bound in (("shift", shift_mm), ("angle", angle_deg)):
        if bound is not None and not bound >= 0:
            raise InputError(f"The largest {name} must be zero or more; got {bound}.")


def _grids(
    part: Image, full: Image, mask: Image | None, full_mask: Image | None, zeros: Zeros
) -> tuple[Grid, Grid]:
    in_part = in_full = zeros == "unscanned"
    if zeros == "auto" and looks_unscanned(part):
        # A full image's black surround is evidence, unless the part shows that zero means unscanned.
        in_part = mask is None
        in_full = full_mask is None and looks_unscanned(full)
    part_grid = as_grid(part, mask, "the part", zero_is_unknown=in_part)
    full_grid = as_grid(full, full_mask, "the full image", zero_is_unknown=in_full)
    if full_grid.is_flat and not part_grid.is_flat:
        raise InputError(
            "The part is a volume, but the full image is a single picture.",
            hint="Name the part first and the full image second.",
        )
    return part_grid, full_grid


def _findings(scene: Scene, fits: Fits, verdict: Verdict) -> tuple[Finding, ...]:
    if verdict == "ambiguous":
        message = "The part fits about equally well in more than one place."
        advice = "Use a larger part, mask the full image, or bound the search with --max-shift and --max-angle."
        return (Finding("ambiguous", message, advice),)
    if verdict == "found":
        if fits.overlaps[0] > 0.9:
            return ()
        message = f"Only {fits.overlaps[0]:.0%} of the part lies on known values of the full image."
        return (Finding("partial_overlap", message),)
    if scene.shape.radius_mm > np.linalg.norm(np.ptp(scene.full.grid.corners_mm, axis=0)) / 12**0.5:
        advice = "Name the part first, and check both pixel sizes and the bounds."
        return (Finding("part_too_large", "The part is larger than the region searched.", advice),)
    advice = "Check that both pixel sizes are right, that the part is not mirrored, and that the full image shows it."
    return (Finding("not_found", "No place fits clearly better than chance.", advice),)


def _checked(
    scene: Scene,
    pose: Floats,
    fits: Fits,
    same: bool,
    verdict: Verdict,
    findings: tuple[Finding, ...],
) -> tuple[Fits, Verdict, tuple[Finding, ...]]:
    """Put the random search's pose first. It inherits the verdict only at a place judged so."""
    distances_mm = scene.shape.distances_mm(fits.poses, pose)
    near = distances_mm < max(2 * scene.voxel_mm, scene.step_mm / 4)
    if verdict == "not_found" or near[0] or (verdict == "ambiguous" and near.any()):
        others = fits.take(np.flatnonzero(~near))
    else:
        message = f"The random search ended {distances_mm[0]:.3g} mm from the best place, which is the first rival."
        advice = "Give it more starts or tighter bounds, or use the default method."
        others, verdict, findings = fits, "not_found", (Finding("missed", message, advice),)
    return Fits.joined([assess(scene, pose[None], same), others]), verdict, findings
