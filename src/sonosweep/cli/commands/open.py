"""`sonosweep open`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def open(
    *clips: Path,
    output: Annotated[Path, Parameter(name=("--output", "-o"))] = Path("sonosweep-results"),
    work: Path | None = None,
    port: int = 0,
    no_browser: bool = False,
) -> None:
    """Reconstruct, outline and measure in the browser. Nothing leaves this computer.

    Parameters
    ----------
    clips
        The clip to measure, and any that cross it. Earlier work on them is taken up again.
        Clips can also be dropped on the page.
    output
        The folder in which each result that is saved gets a new folder.
    work
        Where work in progress is kept, with the names and copies of clips (default: your own
        folder for applications' data).
    port
        The port on 127.0.0.1; 0 takes a free one.
    no_browser
        Only print the page's address.
    """
    import threading
    import webbrowser

    from sonosweep.app.server import Server

    server = Server(clips, output, work, port)
    print(f"sonosweep is at {server.address}\nEnd it with Quit there, or Ctrl-C here.", flush=True)
    if not no_browser:  # some browsers do not return until they are closed
        address = server.single_use_address
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.serve_page()
