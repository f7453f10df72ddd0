"""A start that the user gives is refined, and judged like any other place."""

import json

import numpy as np
import pytest
from analytic import error_mm, picture, rigid, tissue

from sonosweep import InputError, locate, write_image, write_transform
from sonosweep.cli.main import main
from sonosweep.io.poses.landmarks import read_landmark_pairs

POSE = rigid((0, 0, 140), (20, -25, 0))
OBLIQUE = rigid((70, -100, 40), (6, -4, 5))
ROUGH = rigid((0, 0, 15), (5, -4, 0))
PLANE = np.ix_((0, 1, 3), (0, 1, 3))
POINTS = np.array([[-12.0, -10, 0], [11, -8, 0], [2, 13, 0]])


def pairs(pose, error_mm=1.0):
    slips = np.random.default_rng(0).normal(0, error_mm, POINTS.shape)
    return np.hstack([POINTS, POINTS @ pose[:3, :3].T + pose[:3, 3] + slips])


@pytest.fixture(scope="module")
def part():
    return picture((70, 60), POSE)


@pytest.mark.parametrize("pose", [POSE, rigid((0, 0, 180), (200, 0, 0)) @ POSE])
@pytest.mark.parametrize("noise", [0, 0.7])
def test_a_rough_start_chooses_between_twins(twins, pose, noise):
    grain = np.random.default_rng(0).normal(0, noise, (60, 70))
    part = picture((70, 60), POSE, field=lambda p: tissue(p) + grain)

    location = locate(part, twins, start=(pose @ ROUGH)[PLANE])

    assert location.verdict == "found"
    assert error_mm(location.matrix, pose, part) < 0.5


def test_a_wrong_start_is_not_found_and_the_right_place_is_its_rival(part, plane):
    location = locate(part, plane, start=rigid((0, 0, 10), (-40, 30, 0)))

    assert (location.verdict, location.findings[0].code) == ("not_found", "better_elsewhere")
    assert error_mm(location.rivals[0].matrix, POSE, part) < 0.3


@pytest.mark.parametrize("seed", range(1, 9))
def test_the_best_guess_for_an_absent_part_is_not_found_as_a_start_either(plane, seed):
    absent = picture((70, 60), field=lambda p: tissue(p, seed))

    assert locate(absent, plane, start=locate(absent, plane).matrix).verdict == "not_found"


def test_bounds_count_from_the_start(part, plane):
    options = {"start": POSE @ ROUGH, "max_shift_mm": 10}

    assert locate(part, plane, **options, max_angle_deg=20).verdict == "found"
    assert locate(part, plane, **options, max_angle_deg=3).verdict == "not_found"


def test_a_stretched_start_gives_a_rigid_answer_unless_more_is_allowed(part, plane):
    doubled = POSE @ np.diag([2.0, 2, 1, 1])
    small = picture((40, 40), doubled)

    assert error_mm(locate(part, plane, start=doubled).matrix, POSE, part) < 0.3
    location = locate(small, plane, start=doubled @ rigid((0, 0, 9)), motion="similarity")
    assert location.verdict == "found"
    assert error_mm(location.matrix, doubled, small) < 0.5


@pytest.mark.parametrize("size", [(32, 32, 32), (46, 44)])
def test_three_rough_landmarks_place_a_volume_or_a_slice(block, size):
    part = picture(size, OBLIQUE)

    location = locate(part, block, landmarks=pairs(OBLIQUE))

    assert location.verdict == "found"
    assert error_mm(location.matrix, OBLIQUE, part) < 0.3


def test_the_command_takes_a_transform_or_a_table(tmp_path, part, twins, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image(part, "part.nrrd")
    write_image(twins, "full.nrrd")
    write_transform(POSE @ ROUGH, "start.tfm")
    header = "Full X (mm);Full Y (mm);Part X (mm);Part Y (mm)"
    np.savetxt("pairs.csv", pairs(POSE)[:2, [3, 4, 0, 1]], "%.2f", ";", header=header, comments="")

    for option in (("--start", "start.tfm"), ("--landmarks", "pairs.csv")):
        assert main(["locate", "part.nrrd", "full.nrrd", *option, "--json"]) == 0
        matrix = np.array(json.loads(capsys.readouterr().out)["matrix"])
        assert error_mm(matrix, POSE, part) < 0.3


def test_a_tag_file_is_in_ras_with_the_full_image_first(tmp_path):
    (tmp_path / "a.tag").write_text(
        "MNI Tag Point File\nVolumes = 2;\n% a note\n\nPoints =\n"
        ' 1 2 3 4 5 6 "left horn"\n 7.5 8 9 -1 -2 -3;\n'
    )

    rows = read_landmark_pairs(tmp_path / "a.tag")

    assert rows.tolist() == [[-4, -5, 6, -1, -2, 3], [1, 2, -3, -7.5, -8, 9]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "1,2,3,4\n5,6,7,8\n", "Name its columns"),
        ("a.csv", "part_x,part_y,full_x,full_y\n1,2,3,4\n5,6,7,\n", "Line 3 .* lacks"),
        ("a.csv", "part_x,part_y,full_x,full_y,full_x\n1,2,3,4,5\n", "two columns"),
        ("a.csv", "part_x,part_y,part_z,full_x,full_y\n1,2,3,4,5\n", "full_z"),
        ("a.tag", "MNI Tag Point File\nVolumes = 1;\nPoints =\n 1 2 3;\n", "two volumes"),
    ],
)
def test_a_faulty_file_of_landmarks_names_its_fault(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)

    with pytest.raises(InputError, match=cause):
        read_landmark_pairs(tmp_path / name)


def test_faulty_starts_name_their_cause(part, plane):
    flat = pairs(POSE)[:, [0, 1, 3, 4]] + [0, 0, 50, 0]
    for cause, options in [
        ("not both", {"start": POSE, "landmarks": flat}),
        ("3 x 3", {"start": np.eye(2)}),
        ("last row", {"start": POSE[PLANE].T}),
        ("mirrors", {"start": np.diag([-1, 1, 1])}),
        ("out of the plane", {"start": OBLIQUE}),
        ("finite", {"start": np.full((3, 3), np.nan)}),
        ("does not exist", {"start": "nowhere.tfm"}),
        ("at least 2", {"landmarks": flat[:1]}),
        ("2 coordinates", {"landmarks": flat[:, :3]}),
        ("swap", {"landmarks": flat[:, [2, 3, 0, 1]]}),
        ("outside the full image", {"landmarks": flat * [1, 1, 9, 9]}),
    ]:
        with pytest.raises(InputError, match=cause):
            locate(part, plane, **options)


def test_a_start_beside_the_full_image_is_not_found(part, plane):
    location = locate(part, plane, start=rigid(shift_mm=(900, 0, 0)))

    assert location.verdict == "not_found"


def test_a_start_does_not_make_a_weak_match_that_is_everywhere_a_place():
    grain = np.random.default_rng(0).normal(0, 2, (50, 50))
    part = picture((50, 50), POSE, field=lambda p: tissue(p % 60) + grain)

    location = locate(part, picture((240, 240), field=lambda p: tissue(p % 60)), start=POSE)

    assert location.verdict == "not_found"
