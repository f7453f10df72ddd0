"""Text over the echoes reaches no output, and tissue is not taken for text."""

import re

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import sonosweep
from sonosweep import Sweep, Trajectory, compound, simulate
from sonosweep.core.flow import Flow
from sonosweep.core.region import Region
from sonosweep.core.sharing import Shareable
from sonosweep.core.strokes import mean_frame, sharp_steps
from sonosweep.io.sweeps.colour import grey_without_overlays
from sonosweep.report.overlay import without_text
from sonosweep.report.pictures import region_png
from sonosweep.screen.region import find_region
from sonosweep.simulation import stepped_path
from sonosweep.workflows.info import describe
from sonosweep.workflows.inputs import as_scan

PIXEL_MM, SHAPE = 0.2, (200, 200)
WHOLE = Region(mask=np.ones(SHAPE, bool), mm_from_px=PIXEL_MM * np.eye(2))
Y, X = np.indices(SHAPE)
WHITE, BLACK, YELLOW = (255, 255, 255), (0, 0, 0), (255, 255, 0)
FONTS = {
    "bitmap": ImageFont.load_default_imagefont(),
    "small": ImageFont.load_default(13),
    "large": ImageFont.load_default(30),
}


@pytest.fixture(scope="module")
def tissue():
    frames = simulate(stepped_path(24, PIXEL_MM), "linear", "tissue", rng=5).sweep.frames
    frames.flags.writeable = False
    return frames


def letters(font="small", at=(25, 130), text="ROE, Jane 1961", shape=SHAPE):
    picture = Image.new("L", shape[::-1])
    ImageDraw.Draw(picture).text(at, text, 255, FONTS[font])
    return np.array(picture) / 255


def written(frame, ink, colour=WHITE, quality=90):
    """The frame with text on it, as a reader gives it back from a JPEG file."""
    rgb = frame[..., None] + (np.array(colour) - frame[..., None]) * ink[..., None]
    coded = cv2.imencode(".jpg", rgb[..., ::-1].round().astype(np.uint8), [1, quality])[1]
    return grey_without_overlays(cv2.cvtColor(cv2.imdecode(coded, 1), cv2.COLOR_BGR2RGB))


def with_text(frames, numbers, ink, colour=WHITE):
    frames = frames.copy()
    for number in numbers:
        frames[number] = written(frames[number], ink, colour)
    return frames


def masks(frames, region=WHOLE):
    shareable = Shareable(frames, region)
    return np.array([shareable.mask(number) for number in range(len(frames))])


def stacked(count, region=None):
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, 2, 3] = PIXEL_MM * np.arange(count)
    return Trajectory(poses=poses, region=region)


@pytest.mark.parametrize("font", FONTS)
@pytest.mark.parametrize("colour", [WHITE, BLACK, YELLOW], ids=["white", "black", "yellow"])
def test_text_on_a_still_is_hidden_and_the_rest_is_not(tissue, font, colour):
    ink = letters(font)

    (mask,) = masks(written(tissue[0], ink, colour)[None])

    assert not mask[ink > 0.2].any()
    assert mask[:90].all()


@pytest.mark.parametrize("at", [(-12, 60), (140, 60), (40, -2), (40, 187)], ids=str)
def test_text_at_the_edge_is_hidden(tissue, at):
    ink = letters(at=at)

    assert not masks(written(tissue[0], ink)[None])[0][ink > 0.2].any()


def test_every_line_of_a_paragraph_is_hidden(tissue):
    ink = letters(at=(40, 20), text="ROE, Jane\nID 7351902\n04/03/1961\nDr Poe, ward 4\nLEFT LOBE")

    assert not masks(written(tissue[0] // 2, ink)[None])[0][ink > 0.2].any()


def test_text_that_moves_is_hidden_wherever_it_is(tissue):
    inks = np.array([letters(at=(10 + 3 * n, 20 + 6 * n)) for n in range(len(tissue))])
    frames = np.array([written(*pair) for pair in zip(tissue, inks, strict=True)])

    assert not masks(frames)[inks > 0.2].any()


def test_text_while_the_probe_rests_is_hidden(tissue):
    frames = with_text(tissue[[0] * 10 + list(range(14))], range(10), letters(), BLACK)

    assert not masks(frames)[:10, letters() > 0.2].any()


def test_text_too_faint_for_one_frame_is_hidden_since_a_mean_would_show_it(tissue):
    frames = with_text(tissue, range(5, 21), 0.2 * letters(), BLACK)

    shown = masks(frames)

    assert masks(frames[10:11]).all()
    assert not shown[5:21, letters() > 0.2].any()
    assert shown[:3].all()


@pytest.mark.parametrize("mode", ["mean", "maximum", "latest"])
def test_text_on_one_frame_leaves_a_plain_gap_in_that_layer_alone(tissue, mode):
    frames, ink = with_text(tissue, [9], letters()), letters() > 0.2
    clean, marked = (
        compound(Sweep(each, PIXEL_MM), stacked(24, WHOLE), PIXEL_MM, mode=mode).array
        for each in (tissue, frames)
    )

    left, top, width, height = cv2.boundingRect(ink.view(np.uint8))
    assert not marked[9, top : top + height, left : left + width].any()
    assert marked[9, :100].all()
    assert np.array_equal(np.delete(marked, 9, axis=0), np.delete(clean, 9, axis=0))


def test_a_stored_region_whose_holes_spell_a_name_does_not_show_it(tissue):
    ink = letters("large") > 0.2
    stored = Region(mask=~ink, mm_from_px=WHOLE.mm_from_px)

    volume = compound(Sweep(tissue, PIXEL_MM), stacked(24, stored), PIXEL_MM).array

    left, top, width, height = cv2.boundingRect(ink.view(np.uint8))
    assert not volume[:, top : top + height, left : left + width].any()


def test_the_pictures_of_the_middle_frame_do_not_show_its_text(tissue, tmp_path):
    frames = with_text(tissue, [12], letters(), YELLOW)
    np.save(tmp_path / "clip.npy", frames)

    describe(tmp_path / "clip.npy", draw=tmp_path / "region.png")
    report = region_png(as_scan(Sweep(frames, PIXEL_MM), stacked(24)))

    left, top, width, height = cv2.boundingRect((letters() > 0.2).view(np.uint8))
    for png in (report, (tmp_path / "region.png").read_bytes()):
        picture = cv2.resize(cv2.imdecode(np.frombuffer(png, np.uint8), 0), SHAPE)
        assert np.ptp(picture[top : top + height, left : left + width]) == 0


def bright(level):
    return lambda frames: np.maximum(frames // 2, 255 * level).astype(np.uint8)


def dark(where):
    return lambda frames: frames * ~where


THINGS = {
    "upright needle": bright(np.exp(-(((X - 90) / 1.5) ** 2)) * (Y < 150)),
    "slanting needle": bright(np.exp(-(((Y - 0.6 * X - 20) / 1.5) ** 2)) * (X < 150)),
    "wires": bright(np.exp(-(((X % 25 - 12) / 4) ** 2) - ((Y % 50 - 25) / 1.5) ** 2)),
    "interface": bright(np.exp(-(((Y - 100 - 8 * np.sin(X / 15)) / 2) ** 2))),
    "cyst": dark(np.hypot(X - 100, Y - 100) < 25),
    "rib shadows": dark((X % 70 < 25) & (Y > 40)),
    "flow": dark(np.hypot(X % 60 - 30, 1.5 * (Y - 150)) < 14),
}


@pytest.mark.parametrize("thing", THINGS)
def test_what_a_scan_really_shows_is_not_taken_for_text(tissue, thing):
    assert masks(THINGS[thing](tissue)).all()


def test_speckle_as_fine_as_the_pixels_is_not_taken_for_text():
    assert masks(np.random.default_rng(0).integers(20, 256, (9, *SHAPE), np.uint8)).all()


@pytest.mark.parametrize("kind", ["convex", "sector"])
def test_the_edges_of_a_fan_are_not_taken_for_text(kind):
    scan = simulate(stepped_path(10, 0.2), kind, "tissue", rng=2)

    region = scan.truth.region
    assert (masks(scan.sweep.frames, region) == region.mask).all()


@pytest.mark.parametrize("name", ["neck", "limb-slow", "liver"])
def test_in_a_real_sweep_only_the_text_is_hidden(data, name):
    import SimpleITK as sitk

    frames = sitk.GetArrayFromImage(sitk.ReadImage(data / "tracked" / f"{name}.nrrd"))[:30]
    ink = letters(at=(frames.shape[2] // 2 - 40, 90), shape=frames.shape[1:])
    region = find_region(Sweep(frames))

    shown = masks(with_text(frames, [7], ink, YELLOW), region)

    assert not shown[7][ink > 0.2].any()
    assert (np.delete(shown, 7, axis=0) == region.mask).all()


def test_a_frame_that_is_written_on_after_it_was_searched_is_searched_again():
    frames = np.full((3, 90, 200), 80, np.uint8)
    region = Region(mask=frames[0] > 0, mm_from_px=np.eye(2))
    assert Shareable(frames, region).mask(1).all()

    cv2.putText(frames[1], "ROE 1961", (40, 50), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 0)

    assert not Shareable(frames, region).mask(1)[45, 60]


def test_a_volume_says_so_if_much_of_it_is_hidden_as_text(tissue):
    def findings(numbers):
        sweep = Sweep(with_text(tissue, numbers, letters()), PIXEL_MM)
        volume = compound(sweep, stacked(24, WHOLE), PIXEL_MM)
        return volume.findings, 1 - volume.array.astype(bool).mean()

    (finding,), unscanned = findings(range(4, 20))

    assert (finding.code, finding.frames) == ("hidden_as_text", (4, 19))
    assert int(re.search(r"(\d+)% of the scanned", finding.message)[1]) == pytest.approx(
        100 * unscanned, abs=1.5
    )
    assert findings([9])[0] == findings([])[0] == ()


def test_flow_that_is_hidden_with_text_is_noted_though_little_tissue_is(tissue):
    flow = np.zeros(tissue.shape, np.int8)
    flow[[9, 15], 132:140, 40:80] = 60
    shareable = Shareable(with_text(tissue, [9], letters()), WHOLE)
    list(shareable.pictures())

    (finding,) = shareable.findings(Flow.of(flow))

    assert "50% of the colour flow" in finding.message
    assert "region" not in finding.message


def test_a_mask_that_is_changed_in_place_counts_from_then_on(tissue):
    region = Region(mask=WHOLE.mask.copy(), mm_from_px=WHOLE.mm_from_px)
    assert masks(tissue[:2], region).all()

    region.mask[50:150, 50:150] = False

    assert (masks(tissue[:2], region) == region.mask).all()


def test_sharp_steps_are_those_of_their_definition():
    picture = np.random.default_rng(0).integers(0, 256, (24, 77), np.uint8)
    mean = np.pad(cv2.blur(picture, (1, 5)).astype(int), ((0, 0), (1, 2)), "edge")
    step, wide = mean[:, 2:-1] - mean[:, 1:-2], mean[:, 3:] - mean[:, :-3]

    expected = [(s * step - (s * wide - s * step).clip(0)).clip(0, 63) for s in (1, -1)]

    assert np.array_equal(sharp_steps(picture, 1), expected)
    assert np.array_equal(sharp_steps(picture, 4), np.reshape(expected, (2, 6, 4, 77)).sum(axis=2))


def test_the_quick_first_test_clears_no_frame_in_which_the_search_finds_text(tissue, monkeypatch):
    inks = [letters(font) * opacity for font in FONTS for opacity in np.linspace(0, 0.7, 8)]
    stills = [written(*pair)[None] for pair in zip(tissue, inks, strict=True)]
    quick = np.array([masks(still) for still in stills])

    monkeypatch.setattr("sonosweep.core.strokes.may_reach", lambda *_: True)

    assert np.array_equal(quick, [masks(still) for still in stills])
    assert 5 < sum(mask.all() for mask in quick) < 19


def folds(seed):
    """Two kinds of tissue, folded into each other in a skull, equally sharp in all directions."""
    waves = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=SHAPE), (0, 0), 2.5)
    radius = np.hypot((X - 100) / 0.8, Y - 100)
    head = np.where(radius < 70, 90 + 70 * np.tanh(3 * waves / waves.std()), 0)
    return (head + 255 * np.exp(-(((radius - 77) / 2) ** 2))).clip(0, 255).astype(np.uint8)


def hidden_on(picture):
    return np.isnan(without_text(sonosweep.Image(picture, np.eye(3))).array)


@pytest.mark.parametrize("seed", range(4))
def test_the_folds_of_a_slice_are_not_taken_for_text(seed):
    assert not masks(folds(seed)[None]).all()  # as a frame of ultrasound, it would be
    assert not hidden_on(folds(seed)).any()


@pytest.mark.parametrize("name", ["FatMRISlice.png", "BrainT1SliceBorder20.png"])
def test_a_real_mri_slice_loses_nothing_but_a_name_in_its_corner(data, name):
    picture = cv2.imread(data / "locate" / name, cv2.IMREAD_GRAYSCALE)
    ink = letters(at=(4, 2), shape=picture.shape)

    assert not hidden_on(picture).any()
    assert hidden_on(written(picture, ink))[ink > 0.2].all()


@pytest.mark.parametrize("font", FONTS)
def test_a_name_beside_the_folds_of_a_slice_is_hidden(font):
    ink = letters(font, at=(4, 202), shape=(240, 200))

    assert hidden_on(written(np.pad(folds(0), ((0, 40), (0, 0))), ink))[ink > 0.2].all()


def test_a_picture_of_ultrasound_is_searched_as_closely_as_a_frame(tissue):
    stills = [written(tissue[0], opacity * letters()) for opacity in np.linspace(0.1, 0.7, 7)]

    assert all(np.array_equal(hidden_on(still), ~masks(still[None])[0]) for still in stills)


def test_a_mean_frame_is_numpy_s():
    frames = np.random.default_rng(0).integers(0, 256, (20, 30, 41), np.uint8)
    mean = np.empty((11, 33), np.uint8)

    mean_frame(frames, np.arange(1, 20, 3), 5, 8, mean)

    assert mean == pytest.approx(frames[1::3, 5:16, 8:].mean(axis=0), abs=0.5)
