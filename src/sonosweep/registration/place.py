"""Images in, a `Location` out."""

import math
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from sonosweep.core.errors import InputError
from sonosweep.core.geometry import invert, transform_points
from sonosweep.core.image import Image
from sonosweep.registration.answer import beside_the_rest, by_random_search, search
from sonosweep.registration.images.resampling import SampledImage
from sonosweep.registration.images.ultrasound import anatomy
from sonosweep.registration.inputs import (
    MIN_SIDE,
    as_grid,
    as_volume,
    common_plane,
    looks_unscanned,
)
from sonosweep.registration.modality import ModalityChoice
from sonosweep.registration.motion import Motion
from sonosweep.registration.result import Generation, Location, Rival
from sonosweep.registration.search.global_search import MAX_SHIFTS
from sonosweep.registration.search.problem import RegistrationProblem
from sonosweep.registration.search.random import RandomSearch
from sonosweep.registration.start import landmark_pose, start_pose

Zeros = Literal["auto", "unscanned", "black"]

MAX_RIVALS = 5
_PLANE = np.ix_((0, 1, 3), (0, 1, 3))

# Round a start, unless the user gives bounds: a share of the part's RMS radius, and an angle.
_START_SHIFT, _START_ANGLE_DEG = 0.6, 30.0


def find_place(
    part: Image,
    full: Image,
    *,
    mask: Image | None = None,
    full_mask: Image | None = None,
    modality: ModalityChoice = "auto",
    zeros: Zeros = "auto",
    max_shift_mm: float | None = None,
    max_angle_deg: float | None = None,
    random: RandomSearch | None = None,
    motion: Motion = "rigid",
    start: ArrayLike | None = None,
    landmarks: ArrayLike | None = None,
) -> Location:
    """Find the motion that lays `part` on `full`.

    This is the search of `sonosweep.locate`, on images in memory. It needs no starting guess.

    Parameters
    ----------
    part, full : Image
        A picture in a picture, or a slice or a volume in a volume.
    mask, full_mask : Image, optional
        With the pixels of `part` and of `full`, and positive where those count.
    modality : {"auto", "same", "different"}
        Whether the images show tissue with the same contrast. "auto" tries both.
    zeros : {"auto", "unscanned", "black"}
        What a value of exactly 0 means. NaN is always unknown.
    max_shift_mm, max_angle_deg : float, optional
        How far the centre of the part may move, and the part turn, from where its header puts it.
    random : RandomSearch, optional
        Take the pose from this random search. The default search still gives the verdict.
    motion : {"rigid", "similarity", "affine"}
        Whether the part may also change its size, or be stretched and sheared.
    start : array_like, optional
        A matrix that lays the part roughly in its place. The bounds are then counted from there.
    landmarks : array_like, optional
        In place of `start`: rows of a point in the part and the same point in the full image.

    Returns
    -------
    Location
        The best place and its rivals. Trust it only if its verdict is "found".

    Raises
    ------
    InputError
        If an option is out of range, an image is blank or has no valid geometry, a mask does not
        fit, or the part is too small for the full image.

    References
    ----------
    .. [1] Han, Qiao, Hornegger, Kuwert, Bautz and Römer, "Partial Image Data Registration using
       Stochastic Optimization", 2005.

    Examples
    --------
    >>> from scipy.ndimage import gaussian_filter
    >>> values = gaussian_filter(np.random.default_rng(0).random((128, 128)), 2)
    >>> place = find_place(Image(values[20:80, 50:110], np.eye(3)), Image(values, np.eye(3)))
    >>> place.verdict, place.matrix[:2, 2].round().tolist()
    ('found', [50.0, 20.0])
    """
    _check_options(modality, zeros, motion, max_shift_mm, max_angle_deg)
    if random is not None and motion != "rigid":
        raise InputError("The random search is rigid.", hint="Leave out --method or --motion.")
    if start is not None and landmarks is not None:
        raise InputError("Give --start or --landmarks, not both.")
    part_grid, full_grid = _grids(part, full, mask, full_mask, zeros)
    volume = as_volume(part)
    home_mm = SampledImage(volume.array, volume.world_from_index).centre_mm
    from_part = from_full = np.eye(4)
    if start is not None:
        from_part = start_pose(start, part, full, motion)
    elif landmarks is not None:
        from_part = landmark_pose(landmarks, part, full, motion)
    started = start is not None or landmarks is not None
    pictures = part.array.ndim == full.array.ndim == 2
    if full_grid.is_flat and not pictures:
        laid, from_full = common_plane(part_grid.moved(from_part), full_grid)
        from_part, full_grid = laid @ from_part, full_grid.moved(from_full)
    part_grid, home_mm = part_grid.moved(from_part), transform_points(from_part, [home_mm])[0]

    def bounded(shift_mm: float | None, angle_deg: float | None) -> RegistrationProblem:
        shift_mm = math.inf if shift_mm is None else shift_mm
        angle_rad = math.radians(180 if angle_deg is None else min(angle_deg, 180))
        return RegistrationProblem(part_grid, full_grid, home_mm, shift_mm, angle_rad, motion)

    problem = wide = bounded(max_shift_mm, max_angle_deg)
    if started and None in (max_shift_mm, max_angle_deg):
        problem = bounded(
            _START_SHIFT * wide.shape.radius_mm if max_shift_mm is None else max_shift_mm,
            _START_ANGLE_DEG if max_angle_deg is None else max_angle_deg,
        )
    _check_sizes(problem)
    answer = search(problem, modality, from_header=started)
    if wide is not problem and wide.shifts(wide.step_mm) <= MAX_SHIFTS:
        answer = beside_the_rest(answer, wide, modality)
    history: tuple[Generation, ...] = ()
    if random is not None:
        answer, history = by_random_search(answer, random)

    fits = answer.fits
    poses = wide.bounds.clamp(fits.poses[: MAX_RIVALS + 1])
    matrices = invert(from_full) @ poses @ problem.centred_from_part @ from_part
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
            problem.shape.distances_mm(poses, poses[0]),
            strict=False,
        )
    ]
    return Location(
        matrix=places[0].matrix,
        verdict=answer.verdict,
        score=places[0].score,
        overlap=places[0].overlap,
        modality=answer.refiner.modality,
        rivals=tuple(places[1:]),
        findings=answer.findings,
        history=history,
    )


def _check_sizes(problem: RegistrationProblem) -> None:
    if problem.shape.sides_mm[1] < (MIN_SIDE - 1) * problem.full.grid.voxel_mm:
        raise InputError(
            f"The part is {problem.shape.sides_mm[1]:.3g} mm wide, which is under {MIN_SIDE} "
            "pixels of the full image.",
            hint="Check both pixel sizes, or use a larger part.",
        )
    if (shifts := problem.shifts(problem.step_mm)) > MAX_SHIFTS:
        raise InputError(
            f"The part is too small for so large a full image: it has {shifts:,.0f} places to try, "
            f"and the limit is {MAX_SHIFTS:,}.",
            hint="Check both pixel sizes, crop the full image, or give --start or --max-shift.",
        )


def _check_options(
    modality: str, zeros: str, motion: str, shift_mm: float | None, angle_deg: float | None
) -> None:
    for name, value, kind in (
        ("--modality", modality, ModalityChoice),
        ("--zeros", zeros, Zeros),
        ("--motion", motion, Motion),
    ):
        if value not in get_args(kind):
            raise InputError(f"{name} must be one of {', '.join(get_args(kind))}; got {value!r}.")
    for name, bound in (("--max-shift", shift_mm), ("--max-angle", angle_deg)):
        if bound is not None and not bound >= 0:
            raise InputError(f"{name} must be zero or more; got {bound}.")


def _grids(
    part: Image, full: Image, mask: Image | None, full_mask: Image | None, zeros: Zeros
) -> tuple[SampledImage, SampledImage]:
    in_part = in_full = zeros == "unscanned"
    if zeros == "auto" and mask is None and looks_unscanned(part):
        # The full image's black surround is evidence, unless the part's is unscanned too.
        in_part, in_full = True, full_mask is None and looks_unscanned(full)
    part_grid = as_grid(part, mask, "the part", zero_is_unknown=in_part)
    full_grid = as_grid(full, full_mask, "the full image", zero_is_unknown=in_full)
    part_grid = anatomy(part_grid) if in_part else part_grid
    full_grid = anatomy(full_grid) if in_full else full_grid
    if full_grid.is_flat and not part_grid.is_flat:
        raise InputError(
            "The part is a volume, but the full image is a single picture.",
            hint="Name the part first and the full image second.",
        )
    return part_grid, full_grid
