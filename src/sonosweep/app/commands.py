"""The commands that repeat what the app saved, in words that suit a Unix shell and PowerShell."""

from collections.abc import Iterator, Mapping
from typing import Any

from sonosweep.core.spelling import flag_name


class Script:
    """Files are often named after patients, so the user's own appear only as variables.

    >>> script = Script()
    >>> keywords = {"frames": slice(5, 90), "fan_deg": -3.0, "same_settings": True, "pane": None}
    >>> script.add("reconstruct", script.variable("CLIP", "the clip"), keywords, "volume")
    'again/volume'
    >>> print(*str(script).splitlines()[1:], sep="\\n")
    # CLIP: the clip
    sonosweep reconstruct "$CLIP" --frames 5:90 --fan -3 --same-settings -o again/volume
    """

    def __init__(self) -> None:
        self._notes = ["# To repeat these results, go to this folder and set these variables:"]
        self._commands: list[str] = []

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in (*self._notes, *self._commands))

    def variable(self, name: str, meaning: str) -> str:
        """The word that stands for one of the user's files."""
        self._notes.append(f"# {name}: {meaning}")
        return f'"${name}"'

    def add(self, command: str, clip: str, keywords: Mapping[str, Any], output: str) -> str:
        """Add the command for a workflow's keywords, and return where it writes."""
        flags = (word for keyword, value in keywords.items() for word in _flag(keyword, value))
        output = f"again/{output}"  # what was saved is in the way of its own name
        self._commands.append(" ".join(["sonosweep", command, clip, *flags, "-o", output]))
        return output


def _flag(keyword: str, value: Any) -> Iterator[str]:
    if keyword == "distances":  # its flag is repeated
        for start, end in value:
            yield from _flag("distance", (*start, *end))
    elif value is not None:
        yield f"--{flag_name(keyword)}"
        yield from _words(value)


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple):
        yield from (word for item in value for word in _words(item))
    elif isinstance(value, slice):
        yield f"{value.start}:{value.stop}"
    elif isinstance(value, float):
        yield str(value).removesuffix(".0")
    elif value is not True:
        yield str(value)
