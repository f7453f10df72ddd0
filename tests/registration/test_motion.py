"""A part of the wrong size is never found rigidly, and is found when it may stretch."""

import numpy as np
import pytest
import SimpleITK as sitk
from analytic import error_mm, picture, rigid, tissue

from sonosweep import InputError, locate

PLANAR = rigid((0, 0, 130), (15, -20, 0))
OBLIQUE = rigid((70, -100, 40), (4, -3, 2))


def stretch(x, y, z=1.0, shear=0.0):
    matrix = np.diag([x, y, z, 1.0])
    matrix[0, 1] = shear
    return matrix


@pytest.mark.parametrize("contrast", [np.positive, np.negative])
@pytest.mark.parametrize("size", [0.92, 0.95, 1.05, 1.08])
def test_a_wrong_pixel_size_is_not_found_and_the_right_one_is_named(plane, size, contrast):
    part = picture((90, 90), PLANAR @ stretch(size, size), field=lambda p: contrast(tissue(p)))

    location = locate(part, plane)

    assert (location.verdict, location.findings[0].code) == ("not_found", "stretched")
    assert f"{size:.2f}" == f"{float(location.findings[0].message.split()[6]):.2f}"


@pytest.mark.parametrize("size", [0.8, 0.85, 1.18, 1.25])
@pytest.mark.parametrize("angle_deg", [0, 100, 220])
def test_one_end_of_a_much_stretched_part_is_not_found(plane, size, angle_deg):
    part = picture((60, 50), rigid((0, 0, angle_deg)) @ PLANAR @ stretch(size, size))

    assert locate(part, plane).verdict == "not_found"


def test_a_stretch_too_small_to_matter_is_found(plane):
    assert locate(picture((80, 80), PLANAR @ stretch(1.01, 1.01)), plane).verdict == "found"


@pytest.mark.parametrize("size", [0.7, 0.85, 1.0, 1.2, 1.45])
def test_a_similarity_finds_the_size(plane, size):
    pose = PLANAR @ stretch(size, size)
    part = picture((70, 70), pose)

    location = locate(part, plane, motion="similarity")

    linear = location.matrix[:2, :2]
    assert location.verdict == "found"
    assert error_mm(location.matrix, pose, part) < 0.3
    assert linear @ linear.T == pytest.approx(np.linalg.det(linear) * np.eye(2), abs=1e-9)


def test_an_uneven_stretch_needs_an_affine_motion(plane, tmp_path):
    pose = PLANAR @ stretch(1.07, 0.94, shear=0.04)
    part = picture((90, 90), pose)

    assert locate(part, plane, motion="similarity").findings[0].code == "stretched"
    location = locate(part, plane, motion="affine", output=tmp_path)

    assert location.verdict == "found"
    assert error_mm(location.matrix, pose, part) < 0.3
    saved = sitk.ReadTransform(tmp_path / "transform.tfm")
    assert saved.TransformPoint((pose @ [30, -20, 0, 1])[:2]) == pytest.approx([30, -20], abs=0.2)


@pytest.mark.parametrize("size", [(34, 34, 34), (46, 44)])
def test_a_volume_and_a_slice_may_stretch_in_a_volume(block, size):
    pose = OBLIQUE @ stretch(1.15, 1.05, 0.92, 0.04)
    part = picture(size, pose)

    location = locate(part, block, motion="affine")

    assert location.verdict == "found"
    assert error_mm(location.matrix, pose, part) < 0.4
    assert locate(part, block).verdict == "not_found"


@pytest.mark.parametrize("seed", range(1, 9))
def test_freedom_to_stretch_does_not_make_an_unrelated_part_fit(plane, seed):
    part = picture((70, 70), field=lambda p: tissue(p, seed))

    assert locate(part, plane, motion="affine").verdict == "not_found"


def test_a_bound_on_the_angle_does_not_count_the_size(plane):
    pose = rigid((0, 0, 8), (5, 5, 0)) @ stretch(0.75, 0.75)
    part = picture((80, 80), pose)

    location = locate(part, plane, motion="similarity", max_angle_deg=10, max_shift_mm=10)

    assert location.verdict == "found"
    assert error_mm(location.matrix, pose, part) < 0.3


def test_the_random_search_is_rigid(plane):
    with pytest.raises(InputError, match="rigid"):
        locate(picture((70, 70)), plane, motion="affine", method="random")
