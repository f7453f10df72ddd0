"""What moves with the probe is not matched."""

import numpy as np
import pytest
from analytic import error_mm, picture, rigid, tissue
from scipy import ndimage
from scipy.spatial.transform import Rotation

from sonosweep import Image, locate
from sonosweep.registration.images.resampling import SampledImage
from sonosweep.registration.images.ultrasound import anatomy

Y, X = np.indices((120, 120))
FAN = np.abs(X - 60) < 35 + 0.3 * Y
GEL, SKIN = Y < 6, (Y >= 6) & (Y < 10)
SHADOWS = (Y > 50) & (X // 12 % 3 == 1)


def scan(pose=None, seed=0):
    """Faint tissue under bright skin, with the shadows of ribs at fixed places on the screen."""
    image = picture((120, 120), pose, field=lambda p: 100 + 8 * tissue(p, seed))
    echoes = np.select([GEL | SHADOWS, SKIN], [3, 250], image.array)
    return Image(ndimage.gaussian_filter(echoes, 1) * FAN, image.world_from_index)


def test_gel_skin_and_shadows_are_unknown_but_a_cyst_is_not():
    values, cyst = scan().array, np.hypot(X - 60, Y - 30) < 8
    values = np.where(FAN, np.where(cyst, 3, values), np.nan).astype(np.float32)

    kept = anatomy(SampledImage(values[None], np.eye(4)))

    known = np.zeros_like(FAN)
    known[
        tuple(
            (np.argwhere(~np.isnan(kept.values[0])) + kept.world_from_index[1::-1, 3]).astype(int).T
        )
    ] = True
    assert not known[GEL | SKIN | SHADOWS].any()
    assert known[cyst].all()
    assert known[FAN & ~GEL & ~SKIN & ~SHADOWS].mean() > 0.6


@pytest.mark.parametrize("angle_deg", [-12, 22])
def test_a_second_pass_is_placed_by_its_tissue(angle_deg):
    pose = rigid((0, 0, angle_deg), (3, -2, 0))
    part = scan(pose)

    location = locate(part, scan())

    assert location.verdict == "found"
    assert error_mm(location.matrix, pose, part) < 1


def test_scans_that_share_only_their_screen_are_not_found():
    assert locate(scan(seed=1), scan()).verdict == "not_found"


def test_two_real_passes_over_a_leg_are_placed_rightly_or_not_at_all(data):
    location = locate(data / "passes/leg-back.nrrd", data / "passes/leg-out.nrrd")

    angle_deg = np.degrees(Rotation.from_matrix(location.matrix[:3, :3]).magnitude())
    assert location.verdict != "found" or angle_deg < 6
