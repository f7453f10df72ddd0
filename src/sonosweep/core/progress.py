"""Lets a caller watch long work without the library printing anything."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Watcher = Callable[[str, int, int], None]

COMPILING = "Compiling"
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Call `watcher(stage, done, total)` as the work inside the block advances."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def announce(stage: str, done: int, total: int) -> None:
    """Tell the watcher, if there is one, how far a stage has come."""
    if watcher := _watcher.get():
        watcher(stage, done, total)


def counted(items: Iterable[T], stage: str, total: int) -> Iterator[T]:
    """Yield the items, and announce each one that is done."""
    for done, item in enumerate(items, start=1):
        yield item
        announce(stage, done, total)
