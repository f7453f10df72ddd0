"""Starts and stops the server, which listens on loopback alone."""

import mimetypes
import os
import socket
from collections.abc import Sequence
from pathlib import Path

import platformdirs
import uvicorn

from sonosweep.app.guard import Guard
from sonosweep.app.intake import study_of
from sonosweep.app.jobs import Jobs
from sonosweep.app.routes import Routes
from sonosweep.app.saving import Results
from sonosweep.app.studies import Studies
from sonosweep.core.errors import InputError
from sonosweep.io.atomic import check_outputs

_GRACE_S = 2  # for requests that are under way at the end


class Server(uvicorn.Server):
    """Reads the clips, takes a port, and answers from `serve_page` until it is told to quit."""

    def __init__(
        self, clips: Sequence[Path], output: Path, work: Path | None = None, port: int = 0
    ) -> None:
        work = work or platformdirs.user_data_path("sonosweep", appauthor=False) / "work"
        for folder in (output, work):
            check_outputs(folder, (), overwrite=False)
        studies = Studies(work.resolve())
        studies.clear_abandoned()
        self._fragment = f"#{study_of(studies, clips).key}" if clips else ""
        self._listener, self._jobs = _listening(port), Jobs()
        mimetypes.add_type("text/javascript", ".js")  # Windows's registry may say otherwise
        routes = Routes(studies, Results(output.resolve()), self._jobs, self.quit)
        self._guard = Guard(routes.app(), self._listener.getsockname()[1])
        super().__init__(
            uvicorn.Config(
                self._guard,
                lifespan="off",
                ws="none",
                proxy_headers=False,
                log_config=None,
                access_log=False,  # it would show the token
                timeout_graceful_shutdown=_GRACE_S,
            )
        )

    @property
    def address(self) -> str:
        """That of the page. Whoever has it can see the clips."""
        return self._guard.address + self._fragment

    @property
    def single_use_address(self) -> str:
        return self._guard.single_use_address + self._fragment

    def serve_page(self) -> None:
        with self._listener:
            self.run([self._listener])

    def quit(self) -> None:
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._jobs.stop()
        await super().shutdown(sockets)


def _listening(port: int) -> socket.socket:
    if port not in range(2**16):
        raise InputError(f"There is no port {port}.", hint="Give one up to 65535, or leave it out.")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.",
            hint="Leave out --port to take a free one.",
        ) from error
    # Connections inherit this. Without it each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
