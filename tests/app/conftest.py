import shutil
import threading

import numpy as np
import pytest
from app.clinic import PATIENT, screens

from sonosweep.app.server import Server


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """It records no pixel size, and it and its folder are named after the patient."""
    path = tmp_path_factory.mktemp("clips") / PATIENT / f"{PATIENT}.npy"
    path.parent.mkdir()
    np.save(path, screens())
    return path


@pytest.fixture
def start(tmp_path):
    """Starts the app on some clips, after ending the one that it started before."""
    running = []

    def end():
        for server, thread in running:
            server.quit()
            thread.join()

    def started(*clips):
        end()
        server = Server(clips, tmp_path / "results", tmp_path / "work")
        running[:] = [(server, threading.Thread(target=server.serve_page))]
        running[0][1].start()
        return server

    yield started
    end()


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)  # kernels may have to be compiled
    flags = ["--disable-gpu", "--enable-unsafe-swiftshader"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(browser):
    """A laptop's window. Its scripts must not fail, nor ask anything of another computer."""
    context, faults = browser.new_context(viewport={"width": 1366, "height": 660}), []
    page = context.new_page()
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: error.name == "Refusal" or faults.append(error.stack))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    local = ("http://127.0.0.1:", "data:", "blob:")
    page.on("request", lambda sent: sent.url.startswith(local) or faults.append(sent.url))
    yield page
    context.close()
    assert not faults
