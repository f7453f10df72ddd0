"""The long job that the user waits for: one at a time, with its progress, and it can be stopped."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sonosweep.core.errors import InputError
from sonosweep.core.progress import COMPILING, watching


class Stopped(InputError):
    """The user has stopped the job."""


class _Interruption(BaseException):
    """Passes through the library as Ctrl-C does, so that unfinished outputs are cleared away."""


class Jobs:
    def __init__(self) -> None:
        self.progress: dict[str, Any] | None = None
        self._turn = threading.Lock()
        self._is_stopped = False

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._turn, watching(self._advance):
            self._is_stopped = False
            try:
                yield
            except _Interruption:
                raise Stopped("Stopped.") from None
            finally:
                self.progress = None

    def stop(self) -> None:
        """End the job when it next reports its progress."""
        self._is_stopped = True

    def _advance(self, stage: str, done: int, total: int) -> None:
        if stage == COMPILING:
            stage = "Compiling; later runs start faster"
        elif self._is_stopped:
            raise _Interruption
        self.progress = {"stage": stage, "done": done, "total": total}
