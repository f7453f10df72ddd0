"""A small clip as a handheld saves it, and the two ways in which tests reach the app."""

import json
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

import cv2
import numpy as np

from sonosweep.app.work import Mask
from sonosweep.simulation import Ellipsoid, Phantom, Scanner, simulate, stepped_path

PATIENT = "ROE Jane 1961"
PIXEL_MM, STEP_MM, FRAMES = 0.15, 0.2, 64
ECHOES = np.s_[30:180, 20:160]  # on a screen of 200 x 200
RULER = {"column": 180, "rows": [30, 30 + 20 / PIXEL_MM], "depth_mm": 20}
CYST = Ellipsoid((10.5, 10.5, 6.4), (4.5, 3.3, 3.6), echo_db=-22)
CYST_PX = np.array([20, 30]) + np.divide(CYST.centre_mm[:2], PIXEL_MM)
CYST_FRAME = round(CYST.centre_mm[2] / STEP_MM)


def screens():
    """The frames, with a ruler beside the echoes and the patient's name above and across them."""
    scanner = Scanner(shape=(150, 140), pixel_mm=PIXEL_MM)
    frames = np.zeros((FRAMES, 200, 200), np.uint8)
    frames[:, *ECHOES] = simulate(
        stepped_path(FRAMES, STEP_MM), scanner, Phantom((CYST,)), rng=1
    ).sweep
    for frame in frames:
        for row in (18, 168):
            cv2.putText(frame, PATIENT, (28, row), cv2.FONT_HERSHEY_SIMPLEX, 0.45, 255)
        for row in np.linspace(*RULER["rows"], 3):
            cv2.circle(frame, (RULER["column"], round(row)), 2, 255, -1)
    return frames


def cyst_outline(frame):
    """The true one, as the page would send it."""
    row, col = np.indices((200, 200))
    offsets = (
        (col - CYST_PX[0]) * PIXEL_MM,
        (row - CYST_PX[1]) * PIXEL_MM,
        (frame - CYST_FRAME) * STEP_MM,
    )
    inside = sum((mm / radius) ** 2 for mm, radius in zip(offsets, CYST.radii_mm, strict=True)) < 1
    return {"frame": frame, "mask": as_sent(inside), "is_drawn": True}


def as_sent(pixels):
    left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
    runs = Mask.of(pixels[top : top + height, left : left + width], (left, top)).runs
    return {"left": left, "top": top, "width": width, "height": height, "runs": runs}


class Client:
    """Asks a server that the test started, as its page does."""

    def __init__(self, server):
        self.address = urlsplit(server.address)
        self.study = self.address.fragment

    def send(self, method, path, body=None, **headers):
        """The status, headers and body. A path that starts with a slash goes without the token."""
        headers = {"Origin": f"http://{self.address.netloc}"} | headers
        connection = HTTPConnection(self.address.netloc, timeout=120)
        try:
            connection.request(
                method,
                path if path.startswith("/") else self.address.path + path,
                body if isinstance(body, bytes | None) else json.dumps(body),
                {name: value for name, value in headers.items() if value},
            )
            response = connection.getresponse()
            return response.status, response.headers, response.read()
        finally:
            connection.close()

    def ask(self, method, path="", body=None, status=200):
        """The JSON that is answered about the study."""
        found, _, text = self.send(method, f"api/studies/{self.study}{path}", body)
        assert found == status, text
        return json.loads(text)

    def begin(self):
        self.study = json.loads(self.send("POST", "api/studies")[2])["study"]
        return self

    def upload(self, files, kind="clip", status=200, folder=None):
        """Send files by name, of which the first is the one to read unless they make a folder."""
        path = "/uploads/" + self.ask("POST", "/uploads", {"size": 0})["upload"]
        for name, content in files.items():
            self.ask("PUT", f"{path}?name={quote(name, safe='')}", content)
        sent = {"name": folder or next(iter(files)), "kind": kind, "is_folder": bool(folder)}
        return self.ask("POST", path, sent, status)


def on_screen(page, point):
    """Where the stage shows a frame's (column, row)."""
    return page.evaluate(
        """async ([x, y]) => {
          const { screenFromFrame } = await import("./stage/stage.js");
          const place = screenFromFrame().transformPoint({ x, y });
          const stage = document.getElementById("overlay").getBoundingClientRect();
          return [stage.x + place.x, stage.y + place.y];
        }""",
        list(map(float, point)),
    )


def drag(page, *points):
    start, *rest = (on_screen(page, point) for point in points)
    page.mouse.move(*start)
    page.mouse.down()
    for place in rest:
        page.mouse.move(*place)
    page.mouse.up()
