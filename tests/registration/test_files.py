"""Images and transforms on disk, and the command."""

import json

import cv2
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
from analytic import centred, error_mm, picture, rigid, tissue
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from sonosweep import Image, InputError, locate, read_image, read_transform, resample, write_image
from sonosweep.cli.main import main

POSE = rigid((70, -100, 40), (6, -4, 5))


def run(*arguments):
    return main(["locate", *map(str, arguments)])


def save_slices(folder, values, positions, series="1.2.3"):
    folder.mkdir(exist_ok=True)
    for number, (pixels, position) in enumerate(zip(values, positions, strict=True)):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 16)
        dataset.SOPClassUID, dataset.SeriesInstanceUID = uid.CTImageStorage, series
        dataset.PixelSpacing, dataset.ImageOrientationPatient = [0.5, 0.8], [1, 0, 0, 0, 1, 0]
        dataset.ImagePositionPatient = list(position)
        dataset.RescaleSlope, dataset.RescaleIntercept = 1, -1000
        dataset.save_as(folder / f"{series}-{number * 3 % 7}.dcm", enforce_file_format=True)


def grey(image):
    return PIL.Image.fromarray((image.array * 35 + 128).clip(1, 255).astype(np.uint8))


@pytest.mark.parametrize("suffix", [".nrrd", ".nii", ".nii.gz", ".mha"])
def test_an_oblique_volume_keeps_its_geometry(tmp_path, suffix):
    image = picture((9, 8, 7), header=POSE @ centred((9, 8, 7), (0.3, -0.7, 2)))

    write_image(image, tmp_path / f"a{suffix}")

    back = read_image(tmp_path / f"a{suffix}")
    assert np.array_equal(back.array, image.array)
    assert back.world_from_index == pytest.approx(image.world_from_index, abs=1e-5)


def test_dicom_slices_are_stacked_by_position_even_with_a_tilted_gantry(tmp_path):
    values = np.arange(5 * 6 * 4).reshape(5, 6, 4)
    save_slices(tmp_path, values, [(1, 2 + 0.5 * k, 3 + 2 * k) for k in range(5)])

    image = read_image(tmp_path)

    assert np.array_equal(image.array, values - 1000)
    assert image.world_from_index @ [1, 2, 4, 1] == pytest.approx([1.8, 5, 11, 1])


def test_a_missing_slice_or_a_second_series_is_refused(tmp_path):
    save_slices(tmp_path, np.ones((4, 6, 4)), [(0, 0, z) for z in (0, 1, 3, 4)])
    with pytest.raises(InputError, match="not evenly spaced"):
        read_image(tmp_path)
    save_slices(tmp_path, np.ones((2, 6, 4)), [(0, 0, 0), (0, 0, 1)], series="1.2.4")
    with pytest.raises(InputError, match="2 DICOM series"):
        read_image(tmp_path)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_bare_pictures_are_located_in_pixels_whatever_their_print_size(tmp_path, plane, suffix):
    grey(plane).convert("RGB").save(tmp_path / f"full{suffix}", dpi=(300, 300))
    grey(plane).crop((100, 30, 170, 95)).save(tmp_path / f"part{suffix}", dpi=(72, 72))

    location = locate(tmp_path / f"part{suffix}", tmp_path / f"full{suffix}")

    assert location.matrix == pytest.approx(np.array([[1, 0, 100], [0, 1, 30], [0, 0, 1]]), abs=0.1)


def test_a_bare_picture_needs_a_pixel_size_beside_an_image_that_has_one(tmp_path, plane):
    grey(plane).crop((100, 30, 170, 95)).save(tmp_path / "part.png")
    write_image(Image(plane.array, np.diag([0.5, 0.5, 1])), tmp_path / "full.nrrd")

    with pytest.raises(InputError, match="spacing_mm="):
        locate(tmp_path / "part.png", tmp_path / "full.nrrd")
    assert run(tmp_path / "part.png", tmp_path / "full.nrrd", "--spacing", 0.5, "-o", tmp_path) == 0
    assert read_transform(tmp_path / "transform.tfm")[:2, 2] == pytest.approx([50, 15], abs=0.1)


@pytest.mark.parametrize("suffix", [".nrrd", ".nii", ".nii.gz", ".mha", ".png", ".jpg", ".tif"])
def test_a_file_cut_short_is_refused(tmp_path, plane, suffix):
    path = tmp_path / f"a{suffix}"
    sitk.WriteImage(sitk.GetImageFromArray(np.array(grey(plane))), path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    with pytest.raises(InputError, match=r"cut short|incomplete"):
        read_image(path)


def test_a_header_that_promises_too_much_is_refused_before_reading(tmp_path):
    fields = "type: float\ndimension: 3\nsizes: 5000 5000 5000\nendian: little\nencoding: raw"
    (tmp_path / "a.nrrd").write_text(f"NRRD0004\n{fields}\n\n")

    with pytest.raises(InputError, match="the limit is"):
        read_image(tmp_path / "a.nrrd")


def test_faulty_requests_name_their_cause(plane, block):
    part = picture((40, 40))
    for cause, arguments, options in [
        ("blank", (Image(np.ones((40, 40)), np.eye(3)), plane), {}),
        ("blank inside its mask", (part, plane, Image(np.zeros((40, 40)), np.eye(3))), {}),
        ("mask has size", (part, plane, plane), {}),
        ("single picture", (block, plane), {}),
        ("only 5 x 5", (picture((5, 5)), plane), {}),
        ("no valid size", (Image(part.array, np.diag([1.0, 0, 1])), plane), {}),
        ("does not exist", ("nowhere.nrrd", plane), {}),
        ("modality", (part, plane), {"modality": "mri"}),
        ("method", (part, plane), {"method": "descent"}),
        ("zero or more", (part, plane), {"max_shift_mm": -1}),
        ("pixel sizes", (part, block), {"spacing_mm": 0.01}),
    ]:
        with pytest.raises(InputError, match=cause):
            locate(*arguments, **options)


@pytest.mark.parametrize("size", [(32, 32, 32), (46, 44)])
def test_the_command_writes_a_transform_that_itk_applies_the_right_way(tmp_path, block, size):
    part = picture(size, POSE)
    write_image(part, tmp_path / "part.nii.gz", {"descrip": "Jane Doe"})
    write_image(block, tmp_path / "full.mha")
    arguments = tmp_path / "part.nii.gz", tmp_path / "full.mha", "-o", tmp_path / "out"

    assert run(*arguments) == 0

    result = json.loads((tmp_path / "out/result.json").read_text())
    assert error_mm(np.array(result["matrix"]), POSE, part) < 0.3
    saved = sitk.ReadTransform(tmp_path / "out/transform.tfm")
    assert saved.TransformPoint((POSE @ [9, -7, 0, 1])[:3]) == pytest.approx([9, -7, 0], abs=0.2)
    laid = read_image(tmp_path / "out/resampled.nrrd").array
    assert np.count_nonzero(laid) == pytest.approx(part.array.size, rel=0.05)
    assert np.corrcoef(laid[laid != 0], block.array[laid != 0])[0, 1] > 0.97
    assert not any(b"Jane" in path.read_bytes() for path in (tmp_path / "out").iterdir())
    assert run(*arguments) == 2


def test_without_a_clear_place_the_status_is_3_and_no_transform_is_left(tmp_path, plane, capsys):
    write_image(plane, tmp_path / "full.nrrd")
    write_image(picture((70, 70)), tmp_path / "own.nrrd")
    write_image(picture((70, 70), field=lambda p: tissue(p, 1)), tmp_path / "other.nrrd")
    rest = tmp_path / "full.nrrd", "-o", tmp_path / "out", "--overwrite"
    assert (
        run(
            tmp_path / "own.nrrd",
            *rest,
            "--method",
            "random",
            "--max-shift",
            5,
            "--max-angle",
            9,
            "--seed",
            3,
        )
        == 0
    )
    assert (tmp_path / "out/convergence.png").exists()
    capsys.readouterr()

    assert run(tmp_path / "other.nrrd", *rest, "--json") == 3

    assert json.loads(capsys.readouterr().out)["verdict"] == "not_found"
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {
        "result.json",
        "overlay.png",
    }


def test_what_a_mask_hides_is_in_no_output(tmp_path, plane):
    part = picture((70, 70))
    part.array[:10] = 1000

    locate(part, plane, Image(part.array < 1000, part.world_from_index), output=tmp_path)

    assert read_image(tmp_path / "resampled.nrrd").array.max() < 10


@pytest.mark.parametrize("planes", [(), (1,)])
def test_text_on_a_picture_is_in_no_output(tmp_path, planes):
    full = np.array(grey(picture((300, 260), header=centred((300, 260), 0.5)))) // 2
    part = full[40:220, 50:270].copy()
    cv2.putText(part, "ROE JANE", (50, 60), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255)

    location = locate(part.reshape(*planes, *part.shape), full, output=tmp_path)

    assert location.verdict == "found"
    assert read_image(tmp_path / "resampled.nrrd").array.max() < 130
    panels = location.plot().axes
    assert np.ma.getmaskarray(panels[1].images[0].get_array())[88:108, 95:220].all()


def test_json_needs_no_output_folder(tmp_path, plane, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image(plane, "full.nrrd")
    write_image(picture((70, 70), rigid(shift_mm=(20, 5, 0))), "part.nrrd")

    assert run("part.nrrd", "full.nrrd", "--json") == 0

    matrix = np.array(json.loads(capsys.readouterr().out)["matrix"])
    assert matrix[:2, 2] == pytest.approx([20, 5], abs=0.1)
    assert len(list(tmp_path.iterdir())) == 2


def test_an_imported_transform_with_a_centre_moves_landmarks_as_itk_does(tmp_path):
    (tmp_path / "a.tfm").write_text(
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        "Parameters: 0 -1 0 1 0 0 0 0 1 1 2 3\nFixedParameters: 10 20 30\n"
    )

    # ITK takes the fixed point (15, 20, 30) a quarter turn round the centre, then shifts it.
    assert read_transform(tmp_path / "a.tfm") @ [11, 27, 33, 1] == pytest.approx([15, 20, 30, 1])


def test_a_transform_that_is_not_linear_is_refused(tmp_path):
    sitk.WriteTransform(sitk.BSplineTransform(2), tmp_path / "a.tfm")

    with pytest.raises(InputError, match="not linear"):
        read_transform(tmp_path / "a.tfm")


def test_resampling_lays_the_part_where_the_matrix_says(plane):
    part = Image(plane.array[30:90, 100:170], np.eye(3))

    laid = resample(part, Image(plane.array, np.eye(3)), [[1, 0, 100], [0, 1, 30], [0, 0, 1]])

    assert laid.array[30:90, 100:170] == pytest.approx(part.array, abs=1e-5)
    assert np.count_nonzero(laid.array) == part.array.size
