"""Colour flow is kept, and nothing else that is coloured passes for it."""

import tracemalloc

import cv2
import numpy as np
import pytest
from drawn import places_mm
from PIL import Image, ImageDraw, ImageFont

import sonosweep
from sonosweep import InputError, Sweep, Trajectory, compound, describe, read_sweep, reconstruct
from sonosweep.cli.main import main
from sonosweep.io.sweeps.flow import flow_in
from sonosweep.simulation import stepped_path

PIXEL_MM, STEP_MM, COUNT = 0.2, 0.15, 40
RED, BLUE = (1, 0.2, 0), (0, 0.3, 1)
Z, Y, X = np.indices((COUNT, 200, 200))
ARTERY = np.hypot(X - 60 - Z / 2, Y - 90) < 14
VEIN = np.hypot((X - 140) / 1.5, Y - 100) < 12
POSES = np.tile(np.eye(4), (COUNT, 1, 1))
POSES[:, 2, 3] = STEP_MM * np.arange(COUNT)


@pytest.fixture(scope="module")
def grey():
    return sonosweep.simulate(stepped_path(COUNT, STEP_MM), "linear", "tissue", rng=5).sweep.frames


def screen(grey, tint=(1, 1, 1), flow=()):
    rgb, rng = grey[..., None] * np.array(tint, np.float32), np.random.default_rng(1)
    for lumen, colour in flow:
        ripple = cv2.GaussianBlur(rng.normal(size=(200, 200, COUNT)), None, 3).transpose(2, 0, 1)
        rgb[lumen] = np.outer((190 + 350 * ripple[lumen]).clip(90, 255), colour)
    return rgb.astype(np.uint8)


def read(rgb, folder, quality=None):
    if quality:
        coded = (cv2.imencode(".jpg", each[..., ::-1], [1, quality])[1] for each in rgb)
        rgb = np.array([cv2.imdecode(each, 1)[..., ::-1] for each in coded])
    np.save(folder / "clip.npy", rgb)
    return read_sweep(folder / "clip.npy", spacing_mm=PIXEL_MM)


def drawn_over(rgb, draw, frames=slice(None)):
    rgb = rgb.copy()
    for number in range(COUNT)[frames]:
        picture = Image.fromarray(rgb[number])
        draw(ImageDraw.Draw(picture), number)
        rgb[number] = picture
    return rgb


def text(colour, size, bold=0, panel=None):
    def draw(pen, number):
        at, font = (12 + number, 140), ImageFont.load_default(size)
        if panel:
            pen.rectangle((5, 135, 190, 150 + size), panel)
        pen.text(at, "ROE, Jane 1961", colour, font, stroke_width=bold)

    return draw


def bar(pen, _):
    for row in range(80):
        level = abs(row - 40) * 6
        pen.line((170, 10 + row, 185, 10 + row), (level, 0, 0) if row < 40 else (0, 0, level))


def trace(pen, number):
    pen.line([(x, 180 - 25 * ((x + 3 * number) % 50 < 3)) for x in range(200)], "red", 2)


def callipers(pen, number):
    pen.polygon([(20, 30), (180, 30), (165, 170), (5, 170)], outline=(0, 90, 255), width=2)
    for ends in ((54, 50, 66, 50), (60, 44, 60, 56)):
        pen.line([each + number for each in ends], "red", 2)


FURNITURE = {
    "yellow text": text("yellow", 13),
    "red text": text("red", 13),
    "blue text": text((0, 60, 255), 18),
    "bold orange text": text((255, 120, 0), 26, bold=1),
    "bold red text": text("red", 40, bold=2),
    "black text on blue": text("black", 16, panel="blue"),
    "colour bar": bar,
    "logo": lambda pen, _: pen.ellipse((10, 10, 30, 30), "blue"),
    "trace": trace,
    "callipers and box": callipers,
}


@pytest.mark.parametrize("quality", [None, 85])
@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.8, 0.55)], ids=["grey", "sepia"])
def test_flow_is_read_with_its_direction(grey, tint, quality, tmp_path):
    sweep = read(screen(grey, tint, [(ARTERY, RED), (VEIN, BLUE)]), tmp_path, quality)

    flow = np.asarray(sweep.flow)
    for lumen, found in ((ARTERY, flow > 0), (VEIN, flow < 0)):
        assert (lumen & found).sum() / (lumen | found).sum() > 0.9
    assert np.array_equal(sweep[5:20:3].flow, flow[5:20:3])


@pytest.mark.parametrize("quality", [None, 85])
@pytest.mark.parametrize("what", FURNITURE)
def test_what_is_drawn_in_colour_is_no_flow(grey, what, quality, tmp_path):
    rgb = drawn_over(screen(grey), FURNITURE[what], np.s_[10:25])

    assert read(rgb, tmp_path, quality).flow is None


@pytest.mark.parametrize("tint", [(1, 0.8, 0.55), (1, 0.6, 0.1), (0.3, 0.55, 1)], ids=str)
def test_a_tinted_grey_scale_is_no_flow(grey, tint, tmp_path):
    fading = (grey * np.linspace(0.1, 1, COUNT)[:, None, None]).astype(np.uint8)

    assert read(screen(fading, tint), tmp_path, 85).flow is None


def test_black_text_over_flow_leaves_no_letters_in_it(grey, tmp_path):
    lumen = np.hypot((X - 100) / 3, Y - 148) < 32
    rgb = drawn_over(screen(grey, flow=[(lumen, RED)]), text("black", 14), np.s_[20:])

    flow = read(rgb, tmp_path).flow

    assert flow[25][135:165, 30:170].all()


def test_flow_outside_the_scanned_region_is_left_out(grey, tmp_path):
    read(screen(grey, flow=[(ARTERY, RED)]), tmp_path)

    assert read_sweep(tmp_path / "clip.npy", crop=(110, 0, 200, 200)).flow is None


@pytest.mark.parametrize("suffix", ["nrrd", "nii.gz", "mha"])
def test_the_flow_is_written_on_the_volume_s_grid_without_text(grey, suffix, tmp_path):
    rgb = screen(grey, flow=[(ARTERY, RED), (VEIN, BLUE)])
    for what in ("bold red text", "colour bar"):
        rgb = drawn_over(rgb, FURNITURE[what])
    options = {"poses": Trajectory(poses=POSES), "voxel_mm": 0.3, "format": suffix}

    done = reconstruct(read(rgb, tmp_path), tmp_path / "out", **options)

    flow = sonosweep.read_image(tmp_path / f"out/flow.{suffix}")
    assert np.array_equal(flow, done.volume.flow)
    assert flow.shape == done.volume.shape
    assert flow.world_from_index == pytest.approx(done.volume.world_from_index, abs=1e-5)
    for lumen, sign in ((ARTERY, 1), (VEIN, -1)):
        inside = places_mm(flow, sign * flow.array > 28)  # half the usual strength
        area_mm2 = len(inside) * 0.3**2 / len(flow.array)
        true = np.argwhere(lumen).mean(axis=0)[::-1] * [PIXEL_MM, PIXEL_MM, STEP_MM]
        assert area_mm2 == pytest.approx(lumen.sum() * PIXEL_MM**2 / COUNT, rel=0.04)
        assert inside.mean(axis=0) == pytest.approx(true, abs=0.15)
    assert abs(places_mm(flow, flow.array != 0)[:, 1] - 19).max() < 4.5
    reconstruct(Sweep(grey, PIXEL_MM), tmp_path / "out", overwrite=True, **options)
    assert not list(tmp_path.glob("out/flow*"))


def test_passes_of_opposite_colour_do_not_cancel_and_a_grey_one_does_not_dilute(grey):
    sweeps = [Sweep(grey, PIXEL_MM, flow=flow) for flow in (80 * ARTERY, -80 * ARTERY, None)]

    volume = compound(sweeps, [Trajectory(poses=POSES)] * 3, voxel_mm=0.4)

    assert np.median(abs(volume.flow.array[volume.flow.array != 0])) == 80
    assert compound(sweeps[2], Trajectory(poses=POSES), voxel_mm=1).flow is None


def test_flow_that_does_not_fit_its_frames_is_refused(grey):
    with pytest.raises(InputError, match="-127 to 127"):
        Sweep(grey, PIXEL_MM, flow=255 * ARTERY)
    with pytest.raises(InputError, match="shape of its frames"):
        compound(Sweep(grey, PIXEL_MM, flow=80 * ARTERY[1:]), Trajectory(poses=POSES))


def test_flow_does_not_move_the_poses(grey, tmp_path):
    sweeps = Sweep(grey, PIXEL_MM), read(screen(grey, flow=[(ARTERY, RED), (VEIN, BLUE)]), tmp_path)

    plain, coloured = (sonosweep.track(each, length_mm=39 * STEP_MM) for each in sweeps)

    assert abs(plain.centres_mm - coloured.centres_mm).max() < 0.1


def test_flow_takes_little_memory_and_info_names_it(grey, tmp_path, capsys):
    read(screen(grey, flow=[(ARTERY & (Z < 30), RED)]), tmp_path)
    tracemalloc.start()
    sweep = read_sweep(tmp_path / "clip.npy")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()

    assert held < 1.2 * sweep.frames.nbytes
    assert main(["info", str(tmp_path / "clip.npy")]) == 0
    assert "colour flow on 30 frames" in capsys.readouterr().out


def test_a_real_clip_has_flow_only_in_its_colour_box(data):
    flow = np.asarray(read_sweep(data / "clips/I_000003.dcm").flow)

    rows, cols = np.nonzero(flow.any(axis=0))
    assert min((flow > 0).sum(), (flow < 0).sum()) > 10_000
    assert 165 < cols.min() < cols.max() < 385
    assert 30 < rows.min() < rows.max() < 275
    for name in ("I_000007.dcm", "examples_ybr_color.dcm", "clarius-ocular-short.mp4"):
        assert describe(data / "clips" / name)["flow_frames"] == 0


def test_logos_in_opposite_corners_do_not_make_the_whole_screen_be_searched():
    rgb = np.zeros((1080, 1920, 3), np.uint8)
    rgb[20:60, 30:200], rgb[1000:1040, 1800:1900] = (20, 60, 220), (220, 20, 20)
    overlay = rgb.any(axis=2) * np.uint8(255)

    tracemalloc.start()
    flow, peak = flow_in(rgb, overlay), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert flow is None
    assert peak < 1.5 * overlay.size
