import cv2
import numpy as np
import pytest
from drawn import CENTRE, ellipsoid, places_mm, posed, sampled, scanned
from hypothesis import given
from hypothesis import strategies as st

from sonosweep import InputError, reslice

POSES = posed(np.linspace(0, 24, 60), np.linspace(-8, 8, 60))
BALL = scanned(sampled(ellipsoid(7.0), POSES), POSES)


@given(st.integers(0, 2**32))
def test_any_plane_cuts_a_sphere_in_the_right_circle(seed):
    rng = np.random.default_rng(seed)
    normal, offset_mm = rng.normal(size=3), rng.uniform(-4, 4)

    cut = reslice(*BALL, normal, through_mm=CENTRE, offset_mm=offset_mm)

    disc = places_mm(cut, cut.array > 140)
    centre = CENTRE + offset_mm * normal / np.linalg.norm(normal)
    assert disc.mean(axis=0) == pytest.approx(centre, abs=0.1)
    assert len(disc) * cut.voxel_mm**2 == pytest.approx(np.pi * (49 - offset_mm**2), rel=0.03)


def test_the_plane_of_a_frame_gives_that_frame():
    frames = np.random.default_rng(0).integers(20, 256, (5, 30, 40))

    cut = reslice(*scanned(frames, posed(np.arange(5.0))), "frame", offset_mm=1)

    assert np.array_equal(cut.picture, frames[3])


def test_the_side_view_has_the_sweep_to_the_right_and_depth_down():
    poses = posed(np.arange(20.0))
    frames = sampled(lambda points: 20 + 8 * points[..., 2] + 2 * points[..., 1], poses)

    picture = reslice(*scanned(frames, poses), "side").picture

    assert picture[::99, ::76].ravel() == pytest.approx([20, 172, 69, 221], abs=1)


def test_the_scale_bar_has_its_stated_length(tmp_path):
    reslice(*BALL, "top", output=tmp_path / "top.png")

    picture = cv2.imread(str(tmp_path / "top.png"), cv2.IMREAD_GRAYSCALE)
    diameter_px = (picture[:-34] > 140).sum(axis=1).max()
    bar_px = np.argmin(picture[-17, 10:] == 255)
    assert bar_px / diameter_px == pytest.approx(5 / 14, rel=0.03)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"offset_mm": 500}, "no scanned space"),
        ({"offset_mm": np.nan}, "finite"),
        ({"plane": (0, 0, 0)}, "no length"),
        ({"plane": "coronal"}, "frame, side, top"),
        ({"pixel_mm": 1e-4}, "limit"),
        ({"output": "slice.bmp"}, r"\.png"),
    ],
)
def test_senseless_planes_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        reslice(*BALL, **options)
