"""Turns what goes wrong while a file is read into an `InputError`."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sonosweep.core.errors import InputError

# What our own parsers meet in a bad file. Anything else from them is a bug, and stays one.
PARSER_FAULTS = (ValueError, OSError, EOFError, OverflowError, zlib.error)
# Other people's decoders raise whatever they happen to.
DECODER_FAULTS = (Exception,)


@contextmanager
def reading(
    path: Path, kind: str, faults: tuple[type[Exception], ...] = PARSER_FAULTS
) -> Iterator[None]:
    """Blame the file for `faults`. Their text is not repeated, since it can quote patient tags."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} does not exist.", "Check the path.") from error
    except (PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.", "Check the path.") from error
    except MemoryError as error:
        raise InputError(
            f"{path} does not fit in memory.", hint="Read a part of it with --frames START:STOP."
        ) from error
    except faults as error:
        raise InputError(
            f"{path} is damaged, cut short or not {kind}.", hint="Copy or export it again."
        ) from error


def cut_short(path: Path, whole: int, declared: int) -> InputError:
    """The error for a file that ends after `whole` of its frames."""
    rest = f", or use what is there with --frames 0:{whole}" if whole > 1 else ""
    return InputError(
        f"{path} is cut short or damaged: it holds {whole} of its {declared} frames.",
        hint=f"Copy or export it again{rest}.",
    )
