"""Turns what goes wrong while a file is read into an `InputError` with the true cause."""

import errno
import mmap
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from isal import isal_zlib

from sonosweep.core.errors import InputError

_IsalError = cast(type[Exception], isal_zlib.error)  # its stubs call it an instance
# What our own parsers meet in a bad file. Anything else from them is a bug, and stays one.
PARSER_FAULTS = (ValueError, OSError, EOFError, OverflowError, zlib.error, _IsalError)
# Other people's decoders raise whatever they happen to.
DECODER_FAULTS = (Exception,)

# The words of OpenCV, Pillow, ITK, HDF5, zlib and the C library.
_NO_MEMORY = re.compile(
    r"(insufficient|out of|not enough) memory|bad[_ ]alloc|(failed to|cannot) allocate"
    r"|memory allocation failed",
    re.IGNORECASE,
)
NO_MEMORY = (
    "The job ran out of memory. Use fewer frames (--frames) or larger voxels (--voxel), or close "
    "other programs."
)
_HEADROOM_BYTES = 256 * 2**20  # what a decoder and its threads may ask for at once
_SYSTEM_FAULTS = (errno.EIO, errno.ENOSPC, errno.EMFILE, errno.ENFILE, errno.ESTALE)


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
    except Exception as error:
        if is_for_want_of_memory(error):
            raise InputError(
                f"{path} does not fit in memory.",
                hint="Read a part of it with --frames START:STOP.",
            ) from error
        if isinstance(error, OSError) and error.errno in _SYSTEM_FAULTS:
            raise InputError(
                f"Cannot read {path}: {error.strerror}.",
                hint="Check the disk that it is on, and the room for temporary files.",
            ) from error
        if isinstance(error, ImportError) or not isinstance(error, faults):
            raise
        if isinstance(error, NotImplementedError):
            raise unsupported(path, "a variant of its format") from error
        raise InputError(
            f"{path} is damaged, cut short or not {kind}.", hint="Copy or export it again."
        ) from error


def is_for_want_of_memory(error: BaseException) -> bool:
    """Whether an error says that memory ran out, or came while there was none to spare."""
    return (
        isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error))) or memory_is_short()
    )


def memory_is_short() -> bool:
    """Whether an allocation would fail now. Many decoders report that as bad data."""
    try:
        mmap.mmap(-1, _HEADROOM_BYTES, access=mmap.ACCESS_COPY).close()
    except (OSError, MemoryError):
        return True
    return False


def unsupported(path: Path, what: str, hint: str = "Export it uncompressed.") -> InputError:
    """The error for a file that may well be sound, but that no decoder here reads."""
    return InputError(f"{path} uses {what}, which cannot be read.", hint)


def cut_short(path: Path, whole: int, declared: int) -> InputError:
    """The error for a file that ends after `whole` of its frames."""
    rest = f", or use what is there with --frames 0:{whole}" if whole > 1 else ""
    return InputError(
        f"{path} is cut short or damaged: it holds {whole} of its {declared} frames.",
        hint=f"Copy or export it again{rest}.",
    )
