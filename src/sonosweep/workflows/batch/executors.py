"""Runs calls in other processes, here or on a Dask cluster, so that a crash costs only its call.

The workers are plain child processes, not those of `multiprocessing`: a script that starts them
needs no `__main__` guard, and the death of one does not break a pool.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from sonosweep.core.errors import InputError
from sonosweep.core.threads import thread_count

Call = Callable[[], Any]
Outcomes = Generator[tuple[int, Any], None, None]
_CONNECT_S = 10


@dataclass(frozen=True)
class Lost:
    """Stands for the result of a call whose process or worker died."""

    reason: str


def run_here(calls: Sequence[Call], workers: int) -> Outcomes:
    """Yield the index and the result of each call as it ends."""
    workers = max(min(workers, len(calls)), 1)
    everyone = [_Worker(max(thread_count() // workers, 1)) for _ in range(workers)]
    idle: SimpleQueue[_Worker] = SimpleQueue()
    for worker in everyone:
        idle.put(worker)

    def run(call: Call) -> Any:
        worker = idle.get()
        try:
            return worker.run(call)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(workers)
    try:
        indices = {pool.submit(run, call): index for index, call in enumerate(calls)}
        for future in as_completed(indices):
            yield indices[future], future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in everyone:
            worker.stop()


def connect(address: str) -> Any:
    """A client of a Dask scheduler, to be closed by the caller."""
    try:
        from distributed import Client
    except ImportError as error:
        hint = "Install sonosweep with its cluster extra."
        raise InputError("--scheduler needs Dask, which is not installed.", hint) from error
    try:
        return Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        hint = "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
        raise InputError(f"No Dask scheduler answers at {address}.", hint) from error


def run_on_cluster(calls: Sequence[Call], client: Any) -> Outcomes:
    """As `run_here`. Dask itself moves the calls of a worker that dies to another."""
    from distributed import as_completed as as_done

    indices = {client.submit(_run_alone, call, pure=False): n for n, call in enumerate(calls)}
    for future in as_done(list(indices), loop=client.loop):
        try:
            result = future.result()
        except Exception as error:  # whatever befell the cluster, the other sweeps may be well
            result = Lost(f"The cluster lost this sweep: {type(error).__name__}.")
        yield indices[future], result


def _run_alone(call: Call) -> Any:
    """Dask blames a crash on every task that its worker held, so the worker must not crash."""
    worker = _Worker(threads=1)
    try:
        return worker.run(call)
    finally:
        worker.stop()


class _Worker:
    """A child process that runs one call at a time, and is replaced when it dies."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, call: Call) -> Any:
        message = pickle.dumps(call)
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._process = subprocess.Popen(
                # Warnings are off, since pydicom's can quote a patient's tags.
                [sys.executable, "-P", "-W", "ignore", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ}
                | {"SONOSWEEP_THREADS": str(self._threads)},
                start_new_session=True,  # Ctrl-C goes to the parent, which stops its workers
            )
        process = self._process
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(message)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            if (status := process.wait()) > 0:
                return Lost("Its process met a fault in sonosweep; please report the traceback.")
            return Lost(
                f"Its process was killed (signal {-status}), perhaps for want of memory. "
                "Run the batch again, with fewer --workers if it recurs."
            )

    def stop(self) -> None:
        if process := self._process:
            with suppress(OSError), process:  # closes the pipes and waits
                process.kill()


def _serve() -> None:
    results = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a decoder prints is no result
    calls = os.fdopen(sys.stdin.fileno(), "rb")
    while calls.peek(1):
        pickle.dump(pickle.load(calls)(), results)
        results.flush()


if __name__ == "__main__":
    _serve()
