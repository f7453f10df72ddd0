"""A part is found where it was cut."""

import numpy as np
import pytest
from analytic import centred, error_mm, picture, rigid, tissue
from hypothesis import given
from hypothesis import strategies as st

from sonosweep import Image, locate, read_image
from sonosweep.io.poses.landmarks import read_landmark_pairs

PLANAR = rigid((0, 0, 130), (25, -30, 0))
OBLIQUE = rigid((70, -100, 40), (6, -4, 5))


def assert_found(location, pose, part, within_mm=0.3):
    assert location.verdict == "found"
    assert error_mm(location.matrix, pose, part) < within_mm


@given(st.floats(-180, 180), st.floats(-50, 50), st.floats(-40, 40), st.floats(0.01, 100))
def test_a_picture_is_found_at_any_pose_and_gain(plane, angle, x, y, gain):
    pose = rigid((0, 0, angle), (x, y, 0))
    part = picture((70, 60), pose, field=lambda p: gain * (tissue(p) + 50))

    location = locate(part, plane)

    assert location.matrix.shape == (3, 3)
    assert_found(location, pose, part, 0.15)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [(34, 30, 32), (46, 42), (44, 44, 4)])
def test_a_volume_a_slice_and_a_slab_are_found_at_any_pose(block, size, seed):
    rng = np.random.default_rng(seed)
    pose = rigid(rng.uniform(-120, 120, 3), rng.uniform(-6, 6, 3))
    part = picture(size, pose)

    assert_found(locate(part, block), pose, part)


def test_a_header_500_mm_off_and_turned_120_degrees_does_not_matter(block):
    wrong = rigid(np.full(3, 120 / 3**0.5), (500, 0, 0))
    pose = OBLIQUE @ np.linalg.inv(wrong)
    part = picture((32, 32, 32), pose, wrong @ centred((32, 32, 32)))

    assert_found(locate(part, block), pose, part)


def test_voxels_may_differ_and_be_anisotropic_oblique_and_left_handed():
    full = picture((80, 72, 36), header=rigid((20, 30, -10)) @ centred((80, 72, 36), (1, -1, 2)))
    part = picture((56, 40, 24), OBLIQUE, centred((56, 40, 24), (0.6, 0.8, 1.5)))

    assert_found(locate(part, full), OBLIQUE, part)


@pytest.mark.parametrize("size", [(46, 44, 1), (46, 1, 44), (1, 46, 44)])
def test_a_one_slice_volume_with_rounded_cosines_gets_a_rigid_pose(block, size):
    header = rigid((25, 35, 10)).round(3) @ centred(size)
    part = picture(size, OBLIQUE, header)

    location = locate(part, block)

    assert_found(location, OBLIQUE, part)
    assert location.matrix[:3, :3] @ location.matrix[:3, :3].T == pytest.approx(np.eye(3), abs=1e-6)


def test_a_picture_is_found_in_a_single_oblique_slice():
    tilt = rigid((40, 10, 0), (3, 4, 50))
    full = picture((200, 180, 1), header=tilt @ centred((200, 180)))
    part = picture((70, 60), tilt @ PLANAR)

    assert_found(locate(part, full), tilt @ PLANAR, part)


@pytest.mark.parametrize(("size", "x_mm"), [((72, 72), 88), ((36, 36, 36), 30)])
def test_a_third_of_the_part_may_stick_out(plane, block, size, x_mm):
    pose = rigid((0, 0, 90), (x_mm, 0, 0))
    part = picture(size, pose)

    location = locate(part, plane if len(size) == 2 else block)

    assert_found(location, pose, part, 0.5)
    assert location.overlap == pytest.approx(2 / 3, abs=0.06)
    assert [finding.code for finding in location.findings] == ["partial_overlap"]


@pytest.mark.parametrize("contrast", [np.negative, lambda v: (v - 1) ** 2, lambda v: np.exp(-v)])
@pytest.mark.parametrize(("size", "pose"), [((80, 80), PLANAR), ((36, 36, 36), OBLIQUE)])
def test_another_contrast_is_found_without_being_told(plane, block, size, pose, contrast):
    part = picture(size, pose, field=lambda p: contrast(tissue(p)))

    location = locate(part, plane if len(size) == 2 else block)

    assert_found(location, pose, part, 1.0)
    assert location.modality == "different"


def test_a_mask_hides_what_belongs_elsewhere(plane):
    own, other = picture((120, 70), PLANAR), picture((120, 70), rigid(shift_mm=(-30, 40, 0)))
    left = np.indices(own.array.shape)[1] < 45
    part = Image(np.where(left, own.array, other.array), own.world_from_index)

    assert_found(locate(part, plane, Image(left, own.world_from_index)), PLANAR, part, 0.5)


@pytest.mark.parametrize("unscanned", [0, np.nan])
def test_the_outline_of_the_scanned_region_is_not_matched(unscanned):
    def sector(image):
        _, y, x = np.indices(image.array.shape)
        inside = np.abs(x - 24) < 8 + 0.4 * y
        return Image(np.where(inside, image.array + 9, unscanned), image.world_from_index)

    pose = rigid((5, 80, 0), (2, 3, -2))
    part = sector(picture((48, 48, 36), pose))

    assert_found(locate(part, sector(picture((48, 48, 48)))), pose, part, 0.5)


def test_a_drawing_on_black_is_not_taken_for_unscanned():
    part, full = (
        picture(size, pose, field=lambda p: (tissue(p) > 0.3).astype(np.uint8))
        for size, pose in (((80, 80), PLANAR), ((200, 180), None))
    )

    assert_found(locate(part, full), PLANAR, part, 0.7)


def test_threads_do_not_change_the_answer(block, monkeypatch):
    part, matrices = picture((46, 42), OBLIQUE), []
    for threads in ("1", "3"):
        monkeypatch.setenv("SONOSWEEP_THREADS", threads)
        matrices.append(locate(part, block).matrix)

    assert np.array_equal(*matrices)


@pytest.mark.parametrize(("mri", "within_mm"), [("FLAIR", 1.5), ("T1", 2.5)])
def test_real_ultrasound_is_found_in_its_mri_but_another_patient_s_is_not(data, mri, within_mm):
    folder = data / "resect"
    in_scan, in_mri = np.split(read_landmark_pairs(folder / "Case24-MRI-beforeUS.tag"), 2, axis=1)
    scan, away = read_image(folder / "Case24-US.nii.gz"), rigid((90, -60, 30), (100, 50, -80))
    full = folder / f"Case24-{mri}.nii.gz"

    location = locate(Image(scan.array, away @ scan.world_from_index), full)

    back = location.matrix @ away
    assert location.verdict == "found"
    assert (
        np.linalg.norm(in_scan @ back[:3, :3].T + back[:3, 3] - in_mri, axis=1).mean() < within_mm
    )
    assert locate(folder / "Case3-US.nii.gz", full).verdict == "not_found"
