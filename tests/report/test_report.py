import base64
import html
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import cv2
import drawn
import numpy as np
import pytest
from drawn import ellipsoid, even, posed, sampled, scanned

from sonosweep import Finding, measure, reconstruct

POSES = posed(np.linspace(0, 24, 41))
BALL = sampled(ellipsoid(7.0), POSES)


def reported(scan, folder, voxel_mm=0.5):
    summary = reconstruct(scan[0], folder, poses=scan[1], voxel_mm=voxel_mm).summary
    return summary, (folder / "report.html").read_text(encoding="utf-8")


def verdict_of(page):
    return html.unescape(re.search(r"<header.*?</header>", page, re.DOTALL)[0])


def test_the_verdict_gives_the_length_its_uncertainty_and_the_mirror(tmp_path):
    scan = even(90, POSES, uncertainty=drawn.scale_error(POSES, 0.05), mirror_settled=False)

    summary, page = reported(scan, tmp_path)

    assert (summary["verdict"], summary["mirror_settled"]) == ("good", False)
    assert (summary["length_mm"], summary["length_sd_mm"]) == (24, 1.2)
    assert "24.0 mm long, give or take 2.4 mm (95%)" in verdict_of(page)
    assert "may be mirrored" in verdict_of(page)


@pytest.mark.parametrize(
    ("facts", "verdict"),
    [
        ({"status": ("ok", "repeated") * 20 + ("ok",)}, "good"),
        ({"status": ("ok",) * 20 + ("too_fast",) * 2 + ("ok",) * 19}, "caution"),
        ({"status": ("ok",) * 10 + ("too_fast",) * 20 + ("ok",) * 11}, "poor"),
        ({"uncertainty": drawn.scale_error(POSES, 0.3)}, "poor"),
    ],
)
def test_a_poor_scan_is_called_poor_and_gets_advice(facts, verdict, tmp_path):
    summary, page = reported(even(90, POSES, **facts), tmp_path)

    assert summary["verdict"] == verdict
    assert bool(summary["findings"]) == (verdict != "good")
    assert all(each["advice"] in verdict_of(page) for each in summary["findings"])
    assert "mirrored" not in verdict_of(page)


def test_a_turn_on_the_spot_is_not_judged_by_its_length(tmp_path):
    poses = posed(12.0, 0, np.arange(0, 180, 4.0))

    summary, _ = reported(even(90, poses, uncertainty=drawn.scale_error(poses, 0.01)), tmp_path)

    assert summary["verdict"] == "good"


def test_words_from_a_file_stay_text(tmp_path):
    words = "</script><img src=x> $\\nope$ {{ 7 * 7 }}"
    facts = {"findings": (Finding("x", words, words),)}

    _, page = reported(even(90, POSES, method=words, **facts), tmp_path)

    assert "<img src=x>" not in page
    assert words in verdict_of(page)


def test_no_picture_shows_what_lies_outside_the_region(tmp_path):
    mask = np.zeros(drawn.SHAPE, bool)
    mask[15:, 10:] = True
    frames = np.full((41, *drawn.SHAPE), 90)
    with_text = np.where(mask, frames, np.random.default_rng(0).integers(0, 256, frames.shape))

    pages = [
        reported(scanned(each, POSES, mask=mask), tmp_path / str(n))[1]
        for n, each in enumerate((frames, with_text))
    ]

    assert pages[0] == pages[1]


def test_the_still_slices_show_a_sphere_as_a_circle_of_one_size(tmp_path):
    _, page = reported(scanned(BALL, POSES), tmp_path)

    sides = []
    for text in re.findall(r'src="data:image/png;base64,([^"]+)"', page)[:3]:
        picture = cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), 0)
        sides += cv2.boundingRect((picture[:-34] > 140).view(np.uint8))[2:]
    assert sides == pytest.approx([sides[0]] * 6, rel=0.05)


@pytest.fixture(scope="module")
def browse(tmp_path_factory):
    """Opens a report in headless Chromium, and returns its final markup and a screenshot."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    folder = tmp_path_factory.mktemp("browser")
    reported(scanned(BALL, POSES), folder, voxel_mm=0.15)  # large enough to be coarsened

    measure(*scanned(BALL, POSES), BALL, output=folder)

    def load(*flags, page="report.html"):
        command = [
            browser,
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            *("--headless", "--no-first-run", f"--user-data-dir={folder / 'profile'}"),
            *("--disable-background-networking", "--disable-component-update"),
            *("--host-resolver-rules=MAP * ~NOTFOUND", "--virtual-time-budget=30000"),
            *("--window-size=1000,1000", f"--screenshot={folder / 'shot.png'}", "--dump-dom"),
            *flags,
            (folder / page).as_uri(),
        ]
        done = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True)
        return done.stdout, cv2.imread(str(folder / "shot.png"))

    return load


def white_discs(screenshot):
    """The width and height of each bright blob on the dark screen."""
    bright = cv2.morphologyEx(
        (screenshot.min(axis=2) > 170).view(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8)
    )
    boxes = cv2.connectedComponentsWithStats(bright)[2][1:, 2:4]
    return boxes[(boxes.min(axis=1) > 60) & (boxes.max(axis=1) < 400)]


def test_the_viewer_draws_the_volume_offline(browse):
    markup, screenshot = browse("--use-angle=swiftshader", "--enable-unsafe-swiftshader")

    assert '<body data-viewer="ready">' in markup
    middle = re.search(r'id="place">x, y, z = (.*?) mm', markup)[1].split(",")
    assert np.array(middle, float) == pytest.approx([14.9, 12.4, 12], abs=0.2)
    discs = white_discs(screenshot)
    assert len(discs) >= 3
    assert discs[:3, 0] == pytest.approx(discs[:3, 1], rel=0.05)


def test_the_viewer_draws_a_structure_in_three_planes_and_in_3d(browse):
    flags = "--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--window-size=1000,1400"
    markup, screenshot = browse(*flags, page="measurements.html")

    assert '<body data-viewer="ready">' in markup
    green = screenshot[..., 1].astype(int) - screenshot[..., 2] > 30
    closed = cv2.morphologyEx(green.view(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    boxes = cv2.connectedComponentsWithStats(closed)[2][1:, 2:4]
    discs = boxes[boxes.min(axis=1) > 60]
    assert len(discs) == 4
    assert discs[:, 0] == pytest.approx(discs[:, 1], rel=0.1)


def test_without_webgl_the_still_slices_show(browse):
    markup, screenshot = browse("--disable-3d-apis")

    assert '<body data-viewer="stills">' in markup
    assert len(white_discs(screenshot)) == 3


def test_the_charts_put_the_path_and_the_doubtful_frames_where_their_axes_say(tmp_path):
    status = ("ok",) * 20 + ("too_fast",) * 11 + ("ok",) * 10
    _, page = reported(even(90, POSES, status=status), tmp_path)
    path, quality = map(ElementTree.fromstring, re.findall(r'<svg role="img".*?</svg>', page))

    def tick_px(chart, value, row_px):
        (tick,) = (t for t in chart.iter("text") if (t.text, t.get("y")) == (value, row_px))
        return float(tick.get("x"))

    middle = next(each for each in path.iter("polyline") if each.get("stroke-width") == "2")
    start, *_, end = (float(point.split(",")[0]) for point in middle.get("points").split())
    twenty = min(
        float(t.get("x")) for t in path.iter("text") if (t.text, t.get("y")) == ("20", "330.0")
    )
    assert (end - start) / (twenty - start) == pytest.approx(24 / 20, abs=0.01)
    left, _, right, *_ = map(float, re.findall(r"[\d.]+", quality.find("path").get("d")))
    assert (left + right) / 2 == pytest.approx(tick_px(quality, "25", "290.0"), abs=0.1)
