"""Spreads calls that release the GIL over the processor's cores."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack
from contextvars import copy_context
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from sonosweep.core.errors import InputError
from sonosweep.core.progress import counted

T = TypeVar("T")
R = TypeVar("R")


@cache
def _libraries() -> ThreadpoolController:
    """Those with threads of their own. Finding them takes milliseconds."""
    import scipy.linalg  # noqa: F401 (it has a BLAS beside NumPy's)

    return ThreadpoolController()


class _SerialBlas(ContextDecorator):
    """Keeps BLAS to one thread, since its idle ones spin beside ours after each large product.

    The setting is the process's, so the first of overlapping calls makes it and the last undoes it.
    """

    def __init__(self) -> None:
        self._lock, self._limit, self._calls = Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._limit.close()


serial_blas = _SerialBlas()


def thread_count() -> int:
    """The cores that this process may use, or `SONOSWEEP_THREADS` where that is set."""
    if asked := os.environ.get("SONOSWEEP_THREADS"):
        if not asked.isdecimal() or int(asked) < 1:
            raise InputError(f"SONOSWEEP_THREADS must be a positive whole number; got {asked!r}.")
        return int(asked)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_map(work: Callable[[T], R], items: Iterable[T], stage: str | None = None) -> list[R]:
    """Return `[work(item) for item in items]`, computed on threads; announce `stage` if given."""
    jobs, context = list(items), copy_context()
    if len(jobs) < 2 or thread_count() < 2:
        return list(counted(map(work, jobs), stage, len(jobs)) if stage else map(work, jobs))
    pool = ThreadPoolExecutor(thread_count())
    try:
        results = pool.map(lambda job: context.copy().run(work, job), jobs)
        return list(counted(results, stage, len(jobs)) if stage else results)
    finally:
        pool.shutdown(cancel_futures=True)


def streamed(work: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """Yield `work(item)` in order, computed on threads, with only a few items held at once."""
    threads = thread_count()
    ahead: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
