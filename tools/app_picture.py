"""Remakes docs/app.jpg: the demo's clips, measured in the app. It needs Chromium on PATH."""

import shutil
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, expect, sync_playwright

from sonosweep.app.server import Server

PICTURE = Path(__file__).parents[1] / "docs" / "app.jpg"
LAPTOP = {"width": 1366, "height": 700}


def measure_the_nodule(page: Page) -> None:
    for button in ("#demo", "#clip-done", "#reconstruct", "#to-measure"):
        page.click(button)
    page.click("#overlay")  # the nodule lies in the middle of the middle frame
    page.get_by_label("Name", exact=True).fill("Nodule")
    page.keyboard.press("Enter")

    page.keyboard.press("d")
    stage = page.locator("#overlay").bounding_box()
    for share in (0.298, 0.739):
        page.mouse.click(stage["x"] + share * stage["width"], stage["y"] + stage["height"] / 2)
    page.keyboard.press("c")
    for part in ("body", "#solid"):
        expect(page.locator(part)).to_have_attribute("aria-busy", "false")


def main() -> None:
    expect.set_options(timeout=300_000)
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        server = Server([], Path(scratch, "results"), Path(scratch, "work"))
        threading.Thread(target=server.serve_page, daemon=True).start()
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-gpu", "--enable-unsafe-swiftshader"],
        )
        page = browser.new_page(viewport=LAPTOP)
        page.set_default_timeout(300_000)
        page.goto(server.address)
        measure_the_nodule(page)
        page.screenshot(path=PICTURE, quality=85)


if __name__ == "__main__":
    main()
