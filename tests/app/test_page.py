"""The page in a real browser, used as a clinician would use it."""

import json
import re
import time
from base64 import b64encode

import cv2
import numpy as np
import pytest
from app.clinic import (
    CYST,
    CYST_FRAME,
    CYST_PX,
    FRAMES,
    PIXEL_MM,
    RULER,
    STEP_MM,
    Client,
    drag,
    on_screen,
)
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>"
FRAMES_FETCHED = "performance.getEntries().filter((each) => each.name.includes('frames/')).length"
RADII_PX = np.divide(CYST.radii_mm[:2], PIXEL_MM)


def settled(page):
    """Wait until the server has answered all that the page asked."""
    expect(page.locator("#progress")).to_be_hidden()
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#kept")).to_have_text("Work kept")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def go_to(page, frame, first=0):
    press(page, "Home", *["Shift+ArrowRight"] * ((frame - first) // 10))
    press(page, *["ArrowRight"] * ((frame - first) % 10))
    expect(page.locator("#overlay")).to_have_attribute("data-frame", str(frame))


def millilitres(page, at=0):
    settled(page)
    return float(page.locator(".structure").nth(at).locator(".amount b").inner_text())


def coloured(page, selector):
    """The width and height of what is not grey in an element, less its thin lines and its words."""
    picture = cv2.imdecode(np.frombuffer(page.locator(selector).screenshot(), np.uint8), 1)
    blue, green, red = picture[30:-30].astype(int).transpose(2, 0, 1)
    return cv2.boundingRect(((green - red > 40) & (green - blue > 30)).view(np.uint8))[2:]


def drop(page, name, content):
    page.evaluate(
        """([name, content]) => {
          const dataTransfer = new DataTransfer();
          const bytes = Uint8Array.from(atob(content), (each) => each.charCodeAt(0));
          dataTransfer.items.add(new File([bytes], name));
          document.dispatchEvent(new DragEvent("drop", { dataTransfer, cancelable: true }));
        }""",
        [name, b64encode(content).decode()],
    )


def test_from_a_dropped_clip_to_saved_millilitres_and_on_after_a_restart(
    start, page, clip, tmp_path
):
    page.goto(start().single_use_address)
    expect(page.locator("#demo")).to_be_visible()
    drop(page, "empty.mp4", b"")
    expect(page.locator("#toast")).to_contain_text("empty.mp4 is empty.")
    drop(page, f"{MARKUP}.npy", clip.read_bytes())
    expect(page.locator("#pixel-size")).to_have_text("Needed")

    press(page, "r")
    drag(page, *((RULER["column"], row) for row in RULER["rows"]))
    expect(page.locator("#ruler-cm")).to_be_focused()
    press(page, "2", "Enter")
    expect(page.locator("#pixel-size")).to_have_text("0.15 mm")
    go_to(page, 4)
    press(page, "i", "End", "ArrowLeft", "o", "b")
    drag(page, (29.5, 29.5), (149.5, 149.5))
    expect(page.locator("#region-size")).to_have_text("18.0 × 18.0 mm")  # noqa: RUF001
    expect(page.locator("#frames-kept")).to_have_text("4 to 62")

    page.click("#clip-done")
    page.click("#reconstruct")
    page.get_by_role("button", name="Give the length").click()
    expect(page.locator("#length")).to_be_focused()
    page.keyboard.type(f"{58 * STEP_MM:.1f}")
    page.click("#motion summary")  # it must not slip away as the length is taken
    expect(page.locator("#fan")).to_be_visible()
    page.click("#reconstruct")
    expect(page.locator("#verdict")).to_contain_text("The sweep is 11.6 mm long")

    page.click("#reconstruct")
    go_to(page, CYST_FRAME, first=4)
    page.mouse.click(*on_screen(page, CYST_PX))
    page.get_by_label("Name", exact=True).fill(MARKUP)
    press(page, "Enter", "d")
    page.mouse.click(*on_screen(page, CYST_PX))
    go_to(page, CYST_FRAME + 20, first=4)
    page.mouse.click(*on_screen(page, CYST_PX + np.array([3 / PIXEL_MM, 0])))
    shown_ml = millilitres(page)
    assert shown_ml == pytest.approx(CYST.volume_ml, rel=0.2)
    assert float(page.inner_text("#distances b").split()[0]) == pytest.approx(5, rel=0.1)

    page.reload()
    expect(page.locator("#overlay")).to_have_attribute("data-frame", str(CYST_FRAME + 20))
    assert millilitres(page) == shown_ml
    page.goto(start().address)
    page.get_by_role("link", name=".npy").click()
    expect(page.get_by_label("Name", exact=True)).to_have_value(MARKUP)
    assert millilitres(page) == shown_ml
    (wide, high), (long, _) = coloured(page, "#plane-0"), coloured(page, "#plane-1")
    assert np.divide([wide, long], high) == pytest.approx([4.5 / 3.3, 3.6 / 3.3], rel=0.2)
    expect(page.locator("#solid")).to_have_attribute("aria-busy", "false")
    assert min(coloured(page, "#solid")) > 20

    press(page, "Control+s")
    expect(page.locator("#save-name")).to_be_focused()
    press(page, "Enter")
    expect(page.locator("#saved-commands")).to_contain_text("--frames 4:63")
    saved = json.loads((tmp_path / "results/result-1/measurements/measurements.json").read_text())
    assert (saved["labels"][0]["name"], round(saved["labels"][0]["volume_ml"], 3)) == (
        MARKUP,
        shown_ml,
    )
    report = page.request.get(page.locator("#saved-report").evaluate("link => link.href"))
    assert "&lt;img src=x" in report.text()
    assert page.locator("img[src=x]").count() == 0


@pytest.fixture
def measuring(start, page, clip):
    """The page at its third step."""
    server = start(clip)
    client = Client(server)
    study = client.ask("GET")
    study["work"]["clips"][0]["reading"]["spacing_mm"] = PIXEL_MM
    study["work"]["clips"][0]["scale"]["length_mm"] = 63 * STEP_MM
    client.ask("PUT", "/work", study)
    client.ask("POST", "/reconstruct", study["work"])
    page.goto(server.address)
    settled(page)
    expect(page.locator("#tool-seed")).to_be_visible()
    go_to(page, CYST_FRAME)
    return client


def area_px(client, page):
    """That of the first structure's outline on the cyst's middle frame, as the server has it."""
    settled(page)
    outlines = client.ask("GET")["work"]["clips"][0]["structures"][0]["outlines"]
    return sum(sum(each["mask"]["runs"][1::2]) for each in outlines if each["frame"] == CYST_FRAME)


def test_outlines_are_drawn_followed_corrected_and_undone(measuring, page, start):
    client, (x, y) = measuring, CYST_PX
    press(page, "p")
    drag(page, (x - 20, y - 10), (x + 20, y - 10), (x + 20, y + 10), (x - 20, y + 10))
    assert area_px(client, page) == pytest.approx(40 * 20, rel=0.08)
    page.keyboard.down("Alt")
    drag(page, (x, y - 20), (x + 30, y - 20), (x + 30, y + 20), (x, y + 20))
    page.keyboard.up("Alt")
    assert area_px(client, page) == pytest.approx(20 * 20, rel=0.08)

    press(page, "e")
    drag(page, CYST_PX - RADII_PX / [2, 1], CYST_PX + RADII_PX)
    drag(page, (x - RADII_PX[0] / 2, y), (x - RADII_PX[0], y))  # its left handle
    ellipse_px = area_px(client, page)
    assert ellipse_px == pytest.approx(np.pi * RADII_PX.prod(), rel=0.02)
    press(page, "f")
    expect(page.locator(".amount b")).to_be_visible()
    followed_ml = millilitres(page)
    assert followed_ml == pytest.approx(CYST.volume_ml, rel=0.2)

    press(page, "u")
    drag(page, CYST_PX, (x + 50, y))
    assert area_px(client, page) > ellipse_px + 100
    page.get_by_role("button", name="after", exact=True).click()
    assert millilitres(page) == pytest.approx(followed_ml / 2, rel=0.3)
    press(page, "f")
    settled(page)
    outlines = client.ask("GET")["work"]["clips"][0]["structures"][0]["outlines"]
    assert outlines[0]["frame"] < CYST_FRAME - 10
    assert outlines[-1]["frame"] == CYST_FRAME
    press(page, *["Control+z"] * 3)
    assert (area_px(client, page), millilitres(page)) == (ellipse_px, followed_ml)

    start()  # the server of this page is gone
    press(page, "Delete")
    expect(page.locator("#halted")).to_contain_text("sonosweep has stopped")
    expect(page.locator("#halted")).to_contain_text("could not be kept")
    expect(page.locator("#kept")).to_have_text("Not yet kept")


def test_a_loop_that_starts_with_repeats_shows_its_first_placed_frame(measuring, page):
    page.evaluate(
        """async () => {
          const { state } = await import("./core/state.js");
          state.reconstruction.statuses.fill("repeated", 0, 5);
        }"""
    )

    press(page, "Home")

    expect(page.locator("#overlay")).to_have_attribute("data-frame", "5")


def test_scrubbing_and_drawing_do_not_wait_for_the_server(measuring, page):
    settled(page)
    deadline = time.monotonic() + 60
    while page.evaluate(FRAMES_FETCHED) < FRAMES and time.monotonic() < deadline:
        page.wait_for_timeout(50)
    page.route(re.compile("/api/"), lambda _: None)  # it never answers again

    for frame in (0, 17, FRAMES - 1, CYST_FRAME):
        go_to(page, frame)
    press(page, "e")
    drag(page, CYST_PX - RADII_PX, CYST_PX + RADII_PX)

    expect(page.locator(".structure")).to_contain_text("Press Follow")
    assert min(coloured(page, "#stage")) > 50
