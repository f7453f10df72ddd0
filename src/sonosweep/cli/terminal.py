"""Progress and findings, on standard error."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sonosweep.core.findings import Finding
from sonosweep.core.progress import COMPILING, watching

_CLEAR_LINE = "\r\033[K"


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show a bar for long work on a terminal, and say once when kernels are being compiled."""
    terminal, told = sys.stderr.isatty(), False

    def show(stage: str, done: int, total: int) -> None:
        nonlocal told
        start = _CLEAR_LINE if terminal else ""
        if stage == COMPILING:
            if not told:
                print(f"{start}Compiling kernels; later runs start faster.", file=sys.stderr)
            told = True
        elif terminal:
            bar = f"{stage} [{'#' * (30 * done // total):<30}]" if done < total else ""
            print(start + bar, end="", file=sys.stderr, flush=True)

    try:
        with watching(show):
            yield
    finally:
        print(_CLEAR_LINE if terminal else "", end="", file=sys.stderr)


def print_findings(findings: Iterable[Finding]) -> None:
    """Tell the user what is doubtful about a result."""
    for finding in findings:
        print(f"Note: {finding}", file=sys.stderr)
