"""The decorator for compiled loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from sonosweep.core.progress import COMPILING, announce

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, which lets loops use vector instructions; NaN and infinity keep meaning.
_OPTIONS = {
    "nogil": True,
    "no_cfunc_wrapper": True,  # no kernel is passed as a value, and each wrapper takes compiling
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
}


def kernel(function: F) -> F:
    """Compile a serial function that releases the GIL, and keep the machine code on disk.

    A kernel calls only kernels of its own file, since the cache watches no other file.
    """
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return cast(F, numba.njit(**_OPTIONS)(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, event: object) -> None:
        announce(COMPILING, 0, 0)

    def on_end(self, event: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())
