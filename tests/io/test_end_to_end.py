"""Files that must not only be read, but also give the right poses or volume."""

import clip_files as files
import cv2
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from sonosweep import Trajectory, calibrate, compound, read_sweep, track
from sonosweep.cli.main import main

LINE_MM, SAMPLE_MM, BEAM_SD_MM = 0.25, 0.025, 0.35


def iq_sweep(places_mm, seed):
    """Scatterers in slabs 0.2 mm apart, seen through a Gaussian beam: (frames, 800, 96)."""
    slabs_mm = np.arange(-1.4, places_mm.max() + 1.4, 0.2)
    noise = np.random.default_rng(seed).standard_normal((len(slabs_mm), 800, 96, 2), np.float32)
    slabs = ndimage.gaussian_filter(noise, (0, 4, 1, 0)).view(np.complex64)[..., 0]
    weights = np.exp(-0.5 * ((places_mm[:, None] - slabs_mm) / BEAM_SD_MM) ** 2)
    return 5000 * np.tensordot(weights.astype(np.complex64), slabs, 1)


def test_rf_and_iq_track_with_one_calibration(tmp_path):
    def read(lines):
        np.save(tmp_path / "a.npy", lines)
        return read_sweep(tmp_path / "a.npy", spacing_mm=(LINE_MM, SAMPLE_MM))

    probe = calibrate(read(iq_sweep(0.1 * np.arange(50), seed=1)), step_mm=0.1)
    places_mm = np.cumsum([0, *np.linspace(0.08, 0.25, 29)])
    iq = iq_sweep(places_mm, seed=2)
    rf = (iq * np.exp(1.5j * np.arange(800))[:, None]).real.astype(np.int16)

    for lines in (iq, rf):
        centres_mm = track(read(lines), probe).centres_mm
        assert centres_mm[:, 2] == pytest.approx(places_mm, abs=0.25)
        assert np.ptp(centres_mm[:, :2], axis=0).max() < 0.25


def test_a_clip_stored_sideways_gives_the_same_poses(tmp_path):
    echoes = np.abs(iq_sweep(0.15 * np.arange(20), seed=3))[:, :768:4]
    frames = (60 * np.log10(echoes) - 40).clip(1, 255).astype(np.uint8)
    sideways = np.rot90(frames, 1, axes=(1, 2))
    upright, turned = (
        track(read_sweep(path, spacing_mm=(0.25, 0.1)), length_mm=2.85).centres_mm
        for path in (
            files.write_video(tmp_path / "a.mp4", frames),
            files.write_video(tmp_path / "b.mp4", sideways, rotation=-90),
        )
    )

    assert turned == pytest.approx(upright, abs=0.03)


def test_numbered_pictures_and_a_table_of_poses_are_one_command(tmp_path):
    rows = ["Frame;X_mm;Y_mm;Z_mm;RX_deg;RY_deg;RZ_deg"]
    for number, frame in enumerate(files.texture(12, 96, 96), start=1):
        cv2.imwrite(str(tmp_path / f"{number}.png"), frame // 4 + 15 * number)
        rows.append(f"{number};0;0;{number},0;0;0;0")
    (tmp_path / "poses.csv").write_text("\n".join(rows))
    options = ("--poses", tmp_path / "poses.csv", "--spacing", 0.2, "--voxel", 1)

    assert main([*map(str, ("reconstruct", tmp_path, *options, "-o", tmp_path / "out"))]) == 0

    volume = sitk.ReadImage(tmp_path / "out" / "volume.nrrd")
    levels = [volume.EvaluateAtPhysicalPoint((9.0, 9.0, float(z))) for z in range(2, 12)]
    assert levels == pytest.approx(30 + 15 * np.arange(2, 12), abs=7)


def test_a_video_with_no_pixel_size_asks_for_it(tmp_path, capsys):
    clip = files.write_video(tmp_path / "a.mp4", files.texture(12, 96, 96))

    assert main(["reconstruct", str(clip), "--length", "5", "-o", str(tmp_path / "out")]) == 2

    assert "--spacing" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("down", "across"), [(1, 1), (-1, 1), (1, -1)])
def test_text_beside_and_over_a_fan_stays_out_of_the_volume(down, across, tmp_path):
    rows, cols = np.indices((240, 320))
    fan = (abs(cols - 160) < 0.6 * rows) & (abs(np.hypot(cols - 160, rows) - 130) < 100)
    screens = (20 + files.texture(16, 240, 320) // 3) * fan
    for screen in screens:
        for place in ((4, 20), (115, 150)):
            cv2.putText(screen, "ROE 1961", place, 0, 0.6, 255, 2)
    np.save(tmp_path / "a.npy", screens[:, ::down, ::across])
    sweep = read_sweep(tmp_path / "a.npy", spacing_mm=0.2)

    volume = compound(sweep, Trajectory(poses=files.hand_poses(16)), 0.4, mode="maximum")

    assert 50 < volume.array.max() <= 20 + 255 // 3
