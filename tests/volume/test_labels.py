"""Labels as other programs save them: on the frames, or on our volume."""

import json
from dataclasses import replace

import drawn
import nibabel
import nrrd
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
from drawn import CENTRE, ellipsoid, millilitres, places_mm, posed, sampled, scanned

from sonosweep import Image, InputError, compound, export, measure, read_sweep, write_image
from sonosweep.cli.main import main
from sonosweep.core.geometry import pose_from_rotvec_translation
from sonosweep.io.images.itk import to_sitk
from sonosweep.io.poses.sidecar import write_poses

# The hand speeds up and the ball is off centre, so any flip or shift changes the answer.
POSES = posed(np.cumsum(np.linspace(0.2, 0.8, 50)), np.linspace(-6, 6, 50))
MIDDLE = np.array([11.0, 9.0, 10.0])
BALL = sampled(ellipsoid(6.0, MIDDLE), POSES).astype(np.uint8)
CORE = sampled(ellipsoid(3.0, MIDDLE), POSES).astype(np.uint8)
SWEEP, TRAJECTORY = scanned(BALL > 0, POSES, uncertainty=drawn.scale_error(POSES, 0.05))
CROP = np.s_[3:40, 5:70, 12:80]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_is_ball(label, radius=6.0, middle=MIDDLE):
    assert label.volume_ml == pytest.approx(millilitres(radius), rel=0.03)
    assert label.organ.box_mm.mean(axis=0) == pytest.approx(middle, abs=0.6)


def on_frames(array, spacing=(0.25, 0.25, 1)):
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(spacing)
    return image


def cropped(image, crop=CROP):
    return image[crop[::-1]]


def save_segments(path, like, layers, names, crop=CROP, geometry=True):
    """As 3D Slicer does: layers first, in RAS, cut to an extent."""
    ras = np.eye(4)
    ras[:3] = np.c_[np.reshape(like.GetDirection(), (3, 3)) * like.GetSpacing(), like.GetOrigin()]
    ras[:2] *= -1
    offset = [part.start for part in crop[::-1]]
    header = {
        "space": "right-anterior-superior",
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": np.r_[np.full((1, 3), np.nan), ras[:3, :3].T],
        "space origin": (ras @ [*offset, 1])[:3],
        "Segmentation_ReferenceImageExtentOffset": " ".join(map(str, offset)),
    }
    if geometry:
        numbers = [*ras.flat, *(end for size in like.GetSize() for end in (0, size - 1))]
        text = "".join(f"{number};" for number in numbers)
        header["Segmentation_ConversionParameters"] = f"Reference image geometry|{text}|Help&"
    for n, name in enumerate(names):
        header |= {f"Segment{n}_Name": name, f"Segment{n}_Layer": n, f"Segment{n}_LabelValue": 1}
    nrrd.write(path, np.array([layer[crop].T for layer in layers]), header, compression_level=1)
    return path


def clip(name="clip.nrrd", image=None):
    sitk.WriteImage(image or on_frames(SWEEP.frames), name)
    return name


@pytest.mark.parametrize("geometry", [True, False])
@pytest.mark.parametrize("spacing", [(0.25, 0.25, 1), (1, 1, 1), (0.25, 0.25, 33.3)])
def test_overlapping_cropped_segments_keep_their_names(spacing, geometry):
    like = on_frames(BALL, spacing)
    path = save_segments("a.seg.nrrd", like, [BALL, CORE], ["Lobe", "Nodule"], geometry=geometry)
    far = replace(TRAJECTORY, poses=pose_from_rotvec_translation([0, 0, 0, 90, 0, 0]) @ POSES)

    lobe, nodule = measure(SWEEP, far, path).labels

    assert [(each.label, each.name) for each in (lobe, nodule)] == [(1, "Lobe"), (2, "Nodule")]
    assert_is_ball(lobe, middle=MIDDLE + np.array([90, 0, 0]))
    assert_is_ball(nodule, 3.0, MIDDLE + np.array([90, 0, 0]))


def test_the_command_shows_the_names(tmp_path, capsys):
    write_poses(TRAJECTORY, tmp_path / "poses.csv")
    save_segments("a.seg.nrrd", on_frames(BALL), [BALL, CORE], ["Lobe", "Nodule"])
    words = f"measure {clip()} --poses poses.csv --labels a.seg.nrrd --frames 2:45 -o out"

    assert main(words.split()) == 0

    assert "Label 2 (Nodule): 0.11" in capsys.readouterr().out
    assert (
        json.loads((tmp_path / "out/measurements.json").read_text())["labels"][0]["name"] == "Lobe"
    )


@pytest.mark.parametrize("order", ["LPI", "RAS", "SAL", "PIR"])
@pytest.mark.parametrize("crop", [np.s_[:, :, :], CROP])
def test_reoriented_labels_fall_on_their_frames(order, crop):
    sitk.WriteImage(sitk.DICOMOrient(cropped(on_frames(BALL), crop), order), "a.nii.gz")

    assert_is_ball(measure(SWEEP, TRAJECTORY, "a.nii.gz").labels[0])


@pytest.mark.parametrize("order", ["RAS", "LPS"])
def test_labels_follow_the_header_of_their_own_clip(order):
    images = on_frames(SWEEP.frames, (0.25, 0.25, 0.4)), on_frames(BALL, (0.25, 0.25, 0.4))
    for image in images:
        image.SetDirection([0, -1, 0, -1, 0, 0, 0, 0, -1])
        image.SetOrigin([7.1, -3.3, 20])
    clip("clip.mha", images[0])
    sitk.WriteImage(sitk.DICOMOrient(cropped(images[1]), order), "a.nrrd")

    assert_is_ball(measure("clip.mha", TRAJECTORY, "a.nrrd").labels[0])
    assert_is_ball(measure(read_sweep("clip.mha"), TRAJECTORY, "a.nrrd").labels[0])
    with pytest.raises(InputError, match="drawn_on="):
        measure(SWEEP, TRAJECTORY, "a.nrrd")
    assert_is_ball(measure(SWEEP, TRAJECTORY, "a.nrrd", drawn_on="clip.mha").labels[0])


def test_labels_from_a_script_that_gave_them_no_geometry_stay_as_stored():
    nibabel.Nifti1Image(BALL.T, np.eye(4)).to_filename("a.nii")

    assert_is_ball(measure(clip(), TRAJECTORY, "a.nii").labels[0])


def test_a_clip_stored_flipped_makes_labels_on_it_ambiguous():
    image = on_frames(SWEEP.frames, (1, 1, 1))
    image.SetMetaData("UltrasoundImageOrientation", "UF")
    sitk.WriteImage(on_frames(BALL, (1, 1, 1)), "a.nrrd")

    with pytest.raises(InputError, match="orientation UF"):
        measure(SWEEP, TRAJECTORY, "a.nrrd", drawn_on=clip("clip.mha", image))
    with pytest.raises(InputError, match="orientation UF"):
        measure(read_sweep("clip.mha", spacing_mm=0.25), TRAJECTORY, "a.nrrd")


def save_sequence(items, index, name, unit, list_first):
    order = [3, 0, 1, 2] if list_first else [0, 1, 2, 3]
    axes = {
        "kinds": ["domain", "domain", "domain", "list"],
        "space directions": [*np.diag([0.25, 0.25, 1]), np.full(3, np.nan)],
        "labels": ["", "", "", name],
        "units": ["", "", "", unit],
    }
    header = {key: [values[n] for n in order] for key, values in axes.items()}
    header["space"] = "left-posterior-superior"
    header[f"axis {order.index(3)} index type"] = "numeric"
    header[f"axis {order.index(3)} index values"] = " ".join(map(str, index))
    nrrd.write("a.seq.nrrd", items[:, None].T.transpose(order), header, compression_level=1)
    return "a.seq.nrrd"


@pytest.mark.parametrize(
    ("every", "name", "unit", "step", "list_first"),
    [(1, "time", "s", 7, False), (2, "frame", "", 1, True), (2, "time", "ms", 50, False)],
)
def test_a_sequence_of_all_or_some_frames(every, name, unit, step, list_first):
    path = save_sequence(BALL[::every], np.arange(0, 50, every) * step, name, unit, list_first)
    sweep = replace(read_sweep(clip(), frames=(3, 45)), times_s=np.arange(3, 45) / 20)
    part = scanned(BALL[3:45], POSES[3:45])[1]

    assert_is_ball(measure(sweep, part, path).labels[0])


def test_a_sequence_whose_frames_cannot_be_told_is_refused():
    path = save_sequence(BALL[::2], np.arange(25) * 0.13, "time", "s", list_first=True)

    with pytest.raises(InputError, match="25 items for 50 frames"):
        measure(SWEEP, TRAJECTORY, path)
    with pytest.raises(InputError, match="times"):
        measure(replace(SWEEP, times_s=np.arange(50) / 20), TRAJECTORY, path)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L"])
@pytest.mark.parametrize("name", ["a.tif", "folder"])
def test_pictures_of_colours_with_one_brightness_stay_apart(mode, name, tmp_path):
    other = sampled(ellipsoid(3.0, [23, 18, 12]), POSES)
    pages = [PIL.Image.fromarray(page) for page in BALL + np.uint8(2) * other]
    if mode != "L":
        for page in pages:
            page.putpalette([0, 0, 0, 0, 0, 0, 255, 255, 0, 255, 0, 255], "RGBA")
            if (mode, name) == ("P", "a.tif"):  # a TIFF's palette has no opacity
                page.putpalette([0, 0, 0, 0, 0, 255, 0, 255, 0])
    pages = [page.convert(mode) for page in pages]
    if name == "folder":
        (tmp_path / name).mkdir()
        for number, page in enumerate(pages):
            page.save(f"folder/{number}.png")
    else:
        pages[0].save(name, save_all=True, append_images=pages[1:])

    first, second = measure(SWEEP, TRAJECTORY, name).labels

    assert (first.label, second.label) == (1, 2)
    assert first.name == ("#0000ff" if "RGB" in mode else None)
    assert_is_ball(first)
    assert_is_ball(second, 3.0, [23, 18, 12])


@pytest.mark.parametrize("labels", [BALL, BALL[2:46:2]])
def test_an_array_holds_the_files_frames_or_the_chosen_ones(labels):
    sweep = read_sweep(clip(), frames=slice(2, 46, 2))

    assert_is_ball(measure(sweep, scanned(BALL[2:46:2], POSES[2:46:2])[1], labels).labels[0])


@pytest.mark.parametrize("name", ["frames.nrrd", "frames.nii.gz"])
@pytest.mark.parametrize("frames", [None, slice(4, 44, 2)])
def test_labels_drawn_on_exported_frames_go_back_to_the_clip(name, frames):
    np.save("clip.npy", SWEEP.frames)
    mask = np.pad(np.ones((90, 110), bool), 5)
    part = read_sweep("clip.npy", spacing_mm=0.25, frames=frames, mask=mask)

    export(part, None, name)

    image = sitk.ReadImage(name)
    assert np.array_equal(sitk.GetArrayFromImage(image), part.frames * mask)
    assert image.GetSpacing()[:2] == (0.25, 0.25)
    sitk.WriteImage(image > 140, f"labels-{name}")
    whole = read_sweep("clip.npy", spacing_mm=0.25)
    own_poses = replace(TRAJECTORY, poses=POSES[frames or slice(None)], status=(), uncertainty=None)
    assert_is_ball(measure(whole, TRAJECTORY, f"labels-{name}").labels[0])
    assert_is_ball(measure(part, replace(own_poses, region=None), f"labels-{name}").labels[0])


def painted(solid, trajectory=TRAJECTORY, voxel_mm=0.25):
    volume = compound(SWEEP, trajectory, voxel_mm)
    inside = solid(places_mm(volume, np.ones(volume.array.shape, bool)))
    return Image(inside.reshape(volume.array.shape).astype(np.uint8), volume.world_from_index)


def codes(found):
    return [finding.code for finding in found.findings]


@pytest.mark.parametrize("name", ["a.nrrd", "a.nii.gz", "a.mha", "a.seg.nrrd", "cropped.nii"])
@pytest.mark.parametrize("twist", [np.zeros(6), [0.4, -1.9, 0.8, 80, -40, 130]])
def test_labels_on_the_volume_have_the_error_of_the_poses(name, twist):
    room = pose_from_rotvec_translation(twist)
    trajectory, middle = replace(TRAJECTORY, poses=room @ POSES), (room @ [*MIDDLE, 1])[:3]
    labels = painted(ellipsoid(6.0, middle), trajectory)
    index = np.argwhere(labels.array)
    crop = tuple(map(slice, index.min(axis=0).tolist(), (index.max(axis=0) + 1).tolist()))
    if name == "a.seg.nrrd":
        save_segments(name, to_sitk(labels), [labels.array], ["Cyst"], crop)
    else:
        image = cropped(to_sitk(labels), crop) if "cropped" in name else to_sitk(labels)
        sitk.WriteImage(sitk.DICOMOrient(image, "ASR"), name)

    found = measure(SWEEP, trajectory, name, outline_sd_mm=0.1)

    ball = found.labels[0]
    assert_is_ball(ball, middle=middle)
    assert ball.sd_ml["poses"] == pytest.approx(0.05 * millilitres(6), rel=0.1)
    assert ball.sd_ml["outlines"] == pytest.approx(4 * np.pi * 36 * 0.1 / 1000, rel=0.05)
    assert codes(found) == (["volume_not_checked"] if "cropped" in name else [])


def test_labels_on_the_volume_give_a_map_and_a_surface():
    found = measure(SWEEP, TRAJECTORY, painted(ellipsoid(6.0, MIDDLE), voxel_mm=0.5))
    voxels, surface = found.label_map(0.3), found.labels[0].surface()

    assert np.linalg.norm(surface.points_mm - MIDDLE, axis=1) == pytest.approx(6, abs=0.25)
    assert voxels.array.sum() * 0.3**3 / 1000 == pytest.approx(millilitres(6), rel=0.02)


def test_labels_on_the_whole_clips_volume_follow_a_range_of_frames():
    sweep = read_sweep(clip(), frames=(3, 42))
    part = scanned(BALL[3:42], POSES[3:42])[1]

    assert_is_ball(measure(sweep, part, painted(ellipsoid(6.0, MIDDLE))).labels[0])


def test_what_the_sweep_did_not_see_of_a_painted_label_is_named():
    status = ["no_contact" if 22 <= n < 27 else "ok" for n in range(50)]
    gapped = replace(TRAJECTORY, status=tuple(status))

    def found(middle, trajectory=TRAJECTORY):
        return measure(SWEEP, trajectory, painted(ellipsoid(6.0, middle), trajectory))

    assert "cut_off" in codes(found([15, 12, 23]))
    assert "at_edge" in codes(found([3, 12, 12]))
    across = found(MIDDLE, gapped)
    assert "unscanned" in codes(across)
    assert across.labels[0].interval_ml[0] < 0.75 * millilitres(6)


@pytest.mark.parametrize("stretch", [0.85, 1.1, -1])
@pytest.mark.parametrize("as_segments", [False, True])
def test_labels_on_a_volume_of_other_poses_are_refused(stretch, as_segments):
    poses = POSES.copy()
    poses[:, 2, 3] *= stretch
    middle = CENTRE * [1, 1, stretch]
    labels = painted(ellipsoid(5.0, middle), replace(TRAJECTORY, poses=poses), 0.4)
    if as_segments:
        labels = save_segments("a.seg.nrrd", to_sitk(labels), [labels.array], ["Cyst"])

    with pytest.raises(InputError, match="other poses"):
        measure(SWEEP, TRAJECTORY, labels)


@pytest.mark.parametrize("axis", range(3))
def test_single_slices_of_a_volume_are_not_taken_for_the_organ(axis):
    labels = painted(ellipsoid(6.0, MIDDLE), voxel_mm=0.5)
    np.moveaxis(labels.array, axis, 0)[np.arange(labels.array.shape[axis]) % 4 > 0] = 0

    with pytest.raises(InputError, match="one voxel thick"):
        measure(SWEEP, TRAJECTORY, labels)


def test_a_crop_that_fits_both_the_frames_and_the_volume_is_refused():
    path = clip(image=on_frames(SWEEP.frames, (0.25, 0.25, 0.25)))
    sitk.WriteImage(cropped(on_frames(BALL, (0.25, 0.25, 0.25))), "a.nrrd")

    with pytest.raises(InputError, match="fit both"):
        measure(path, TRAJECTORY, "a.nrrd")


def test_a_volume_of_other_poses_is_not_taken_for_a_crop_of_the_frames():
    straight = replace(TRAJECTORY, poses=posed(np.linspace(0, 24, 50)))
    labels = painted(ellipsoid(6.0), replace(straight, poses=posed(np.linspace(0, 29, 50))), 1.0)

    with pytest.raises(InputError, match="fit both"):
        measure(SWEEP, straight, labels)


def test_naming_the_volume_as_the_file_drawn_on_does_not_make_frames_of_it():
    labels = painted(ellipsoid(6.0, MIDDLE), voxel_mm=0.6)
    write_image(labels, "volume.nrrd")
    part = to_sitk(labels)[5:35, 2:32, :]
    sitk.WriteImage(part, "a.nrrd")

    assert_is_ball(measure(SWEEP, TRAJECTORY, "a.nrrd", drawn_on="volume.nrrd").labels[0])


def test_labels_of_another_image_are_refused():
    write_image(Image(BALL[:, :90], np.diag([0.3, 0.3, 2, 1])), "a.nrrd")

    with pytest.raises(InputError, match="neither"):
        measure(SWEEP, TRAJECTORY, "a.nrrd")
